// The reduction kernels for sums and products of floating-point numbers.
#include "platform/kernels/families.hpp"
#include "platform/kernels/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "platform/kernels/floats.cpp"
#include <hwy/foreach_target.h>

#include "platform/kernels/arithmetic-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::kernels::HWY_NAMESPACE {
namespace {

template <ReduceOp op>
Reduction select_for(DataType type) {
  switch (type) {
    case DataType::fp16: return Fold<HalfArithmetic<op, Fp16Format>>::reduction();
    case DataType::bf16: return {.run = &run_bf16<op>, .accumulator_bytes = sizeof(float)};
    case DataType::fp32: return Fold<Arithmetic<op, float>>::reduction();
    case DataType::fp64: return Fold<Arithmetic<op, double>>::reduction();
    default: return {};
  }
}

Reduction select_floating(DataType type, ReduceOp op) {
  switch (op) {
    case ReduceOp::sum: return select_for<ReduceOp::sum>(type);
    case ReduceOp::prod: return select_for<ReduceOp::prod>(type);
    default: return {};
  }
}

}  // namespace
}  // namespace troupe::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::kernels {

HWY_EXPORT(select_floating);

Reduction find_floating(DataType type, ReduceOp op) {
  return HWY_DYNAMIC_DISPATCH(select_floating)(type, op);
}

}  // namespace troupe::kernels
#endif
