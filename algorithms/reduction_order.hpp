// Says when the order of a reduction's operations shows in its result, and which algorithms have the same
// order. A choice that rests on a measurement needs both, because the measurement differs from run to run and
// the result's bits must not.
//
// Every built-in operator gives the same bits if its two operands are swapped, since the kernels turn all
// NaNs into one. So an order is only a way to put the brackets: (a + b) + c and c + (b + a) are the same
// order. For a user-defined operator they are not.
#pragma once

#include <troupe/types.hpp>

#include "algorithms/algorithm_spec.hpp"
#include "algorithms/chunking.hpp"
#include "platform/kernels/kernels.hpp"
#include "platform/machine/topology.hpp"

namespace troupe {

constexpr bool is_user_defined(ReduceOp op) { return op == user_ordered_op || op == user_commutative_op; }

/// True for the reductions that round at each operation. The kernels for floating-point `min` and `max` give
/// one NaN for any, and put -0 below +0, so those are exact, as all integer reductions are. A
/// user-defined operator may round whatever its type.
constexpr bool depends_on_order(DataType type, ReduceOp op) {
  if (is_user_defined(op)) return true;
  return kernels::is_floating(type) && (op == ReduceOp::sum || op == ReduceOp::prod || op == ReduceOp::avg);
}

constexpr Commutativity commutativity_of(ReduceOp op) {
  if (op == user_ordered_op) return Commutativity::none;
  return op == user_commutative_op ? Commutativity::mathematical : Commutativity::exact;
}

/// True if both algorithms are known to reduce every element of the collective in the same order. Both must
/// support `pattern`.
bool have_same_order(const AlgorithmSpec& one, const AlgorithmSpec& other, Pattern pattern,
                     const Topology& topology, Commutativity commutativity = Commutativity::exact);

}  // namespace troupe
