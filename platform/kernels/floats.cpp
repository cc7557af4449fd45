// Sums and products of floating-point numbers.
#include "platform/kernels/families.hpp"
#include "platform/kernels/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "platform/kernels/floats.cpp"
#include <hwy/foreach_target.h>

#include "platform/kernels/fold-inl.hpp"
#include "platform/kernels/half-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::kernels::HWY_NAMESPACE {
namespace {

template <ReduceOp op, class T>
struct Arithmetic : PlainRule<T> {
  static constexpr bool uses_float_unit = true;
  static constexpr bool hot = op == ReduceOp::sum;

  template <class D>
  static HWY_INLINE hn::Vec<D> combine(D /*d*/, hn::Vec<D> left, hn::Vec<D> right) {
    if constexpr (op == ReduceOp::sum) {
      return hn::Add(left, right);
    } else {
      return hn::Mul(left, right);
    }
  }
  template <class D>
  static HWY_INLINE hn::Vec<D> settle(D d, hn::Vec<D> totals) {
    return with_canonical_nan(d, totals);
  }
};

template <ReduceOp op, class Format>
struct HalfArithmetic : Arithmetic<op, float> {
  using Element = std::uint16_t;
  static constexpr bool keeps_accumulators = true;

  template <class D>
  static HWY_INLINE hn::Vec<D> widen(D d, HalfBits<D> elements) {
    return Format::widen(d, elements);
  }
  template <class D>
  static HWY_INLINE HalfBits<D> finish(D d, hn::Vec<D> totals, int /*ranks*/) {
    return Format::narrow(d, totals);
  }
};

template <ReduceOp op>
Reduction select_for(DataType type) {
  switch (type) {
    case DataType::fp16: return Fold<HalfArithmetic<op, Fp16Format>>::reduction();
    case DataType::bf16: return Fold<HalfArithmetic<op, Bf16Format>>::reduction();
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
