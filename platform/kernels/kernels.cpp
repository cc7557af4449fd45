#include "platform/kernels/kernels.hpp"

#include "platform/kernels/families.hpp"

namespace troupe::kernels {

Reduction find_reduction(DataType type, ReduceOp op) {
  switch (op) {
    case ReduceOp::sum:
    case ReduceOp::prod: return is_floating(type) ? find_floating(type, op) : find_integer(type, op);
    case ReduceOp::min:
    case ReduceOp::max: return find_extreme(type, op);
    case ReduceOp::avg: return size_of(type) == sizeof(double) ? find_wide_average(type) : find_average(type);
    case ReduceOp::bit_and:
    case ReduceOp::bit_or:
    case ReduceOp::bit_xor: return find_integer(type, op);
    case ReduceOp::logical_and:
    case ReduceOp::logical_or:
    case ReduceOp::logical_xor: return find_logical(type, op);
    default: return {};
  }
}

}  // namespace troupe::kernels
