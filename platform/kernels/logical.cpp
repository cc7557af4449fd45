// The reduction kernels for the logical operators.
#include "platform/kernels/families.hpp"
#include "platform/kernels/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "platform/kernels/logical.cpp"
#include <hwy/foreach_target.h>

#include "platform/kernels/fold-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::kernels::HWY_NAMESPACE {
namespace {

/// Turns each element into 0 or 1 as it is read, after which the bitwise instructions give the result.
template <ReduceOp op, class T>
struct Logical : PlainRule<T> {
  template <class D>
  static HWY_INLINE hn::Vec<D> widen(D d, hn::Vec<D> elements) {
    return hn::IfThenZeroElse(hn::Eq(elements, hn::Zero(d)), hn::Set(d, 1));
  }
  template <class D>
  static HWY_INLINE hn::Vec<D> combine(D /*d*/, hn::Vec<D> left, hn::Vec<D> right) {
    if constexpr (op == ReduceOp::logical_and) {
      return hn::And(left, right);
    } else if constexpr (op == ReduceOp::logical_or) {
      return hn::Or(left, right);
    } else {
      return hn::Xor(left, right);
    }
  }
};

template <ReduceOp op>
Reduction select_for(DataType type) {
  switch (is_floating(type) ? 0 : size_of(type)) {
    case 1: return Fold<Logical<op, std::uint8_t>>::reduction();
    case 2: return Fold<Logical<op, std::uint16_t>>::reduction();
    case 4: return Fold<Logical<op, std::uint32_t>>::reduction();
    case 8: return Fold<Logical<op, std::uint64_t>>::reduction();
    default: return {};
  }
}

Reduction select_logical(DataType type, ReduceOp op) {
  switch (op) {
    case ReduceOp::logical_and: return select_for<ReduceOp::logical_and>(type);
    case ReduceOp::logical_or: return select_for<ReduceOp::logical_or>(type);
    case ReduceOp::logical_xor: return select_for<ReduceOp::logical_xor>(type);
    default: return {};
  }
}

}  // namespace
}  // namespace troupe::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::kernels {

HWY_EXPORT(select_logical);

Reduction find_logical(DataType type, ReduceOp op) {
  Reduction reduction = HWY_DYNAMIC_DISPATCH(select_logical)(type, op);
  reduction.normalizes = true;
  return reduction;
}

}  // namespace troupe::kernels
#endif
