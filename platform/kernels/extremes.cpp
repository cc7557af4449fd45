// The reduction kernels for min and max.
#include "platform/kernels/families.hpp"
#include "platform/kernels/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "platform/kernels/extremes.cpp"
#include <hwy/foreach_target.h>

#include "platform/kernels/fold-inl.hpp"
#include "platform/kernels/layout.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::kernels::HWY_NAMESPACE {
namespace {

template <ReduceOp op, class T>
struct Extreme : PlainRule<T> {
  template <class D>
  static HWY_INLINE hn::Vec<D> combine(D /*d*/, hn::Vec<D> left, hn::Vec<D> right) {
    if constexpr (op == ReduceOp::min) {
      return hn::Min(left, right);
    } else {
      return hn::Max(left, right);
    }
  }
};

/// Maps floats to integer keys and compares those, because the floating-point instructions give results for
/// NaN and signed zeros that depend on operand order.
template <ReduceOp op, class Format>
struct FloatExtreme : Extreme<op, std::make_signed_t<typename Format::Bits>> {
  using Key = std::make_signed_t<typename Format::Bits>;
  /// The key of a NaN. It wins against every number, so a NaN propagates to the result.
  static constexpr Key nan_key = static_cast<Key>(op == ReduceOp::min ? Format::sign : Format::magnitude);

  /// Converts sign-and-magnitude bits to an integer that sorts like the float, with -0 below +0. The function
  /// is its own inverse.
  template <class D>
  static HWY_INLINE hn::Vec<D> flip_negatives(D d, hn::Vec<D> bits) {
    return hn::Xor(bits, hn::And(hn::BroadcastSignBit(bits), hn::Set(d, Key{Format::magnitude})));
  }
  template <class D>
  static HWY_INLINE hn::Vec<D> widen(D d, hn::Vec<D> bits) {
    const auto is_nan =
        hn::Gt(hn::And(bits, hn::Set(d, Key{Format::magnitude})), hn::Set(d, Key{Format::infinity}));
    return hn::IfThenElse(is_nan, hn::Set(d, nan_key), flip_negatives(d, bits));
  }
  template <class D>
  static HWY_INLINE hn::Vec<D> finish(D d, hn::Vec<D> keys, int /*ranks*/) {
    const auto is_nan = hn::Eq(keys, hn::Set(d, nan_key));
    return hn::IfThenElse(is_nan, hn::Set(d, Key{Format::quiet_nan}), flip_negatives(d, keys));
  }
};

template <ReduceOp op>
Reduction select_for(DataType type) {
  switch (type) {
    case DataType::int8: return Fold<Extreme<op, std::int8_t>>::reduction();
    case DataType::uint8: return Fold<Extreme<op, std::uint8_t>>::reduction();
    case DataType::int16: return Fold<Extreme<op, std::int16_t>>::reduction();
    case DataType::uint16: return Fold<Extreme<op, std::uint16_t>>::reduction();
    case DataType::int32: return Fold<Extreme<op, std::int32_t>>::reduction();
    case DataType::uint32: return Fold<Extreme<op, std::uint32_t>>::reduction();
    case DataType::int64: return Fold<Extreme<op, std::int64_t>>::reduction();
    case DataType::uint64: return Fold<Extreme<op, std::uint64_t>>::reduction();
    case DataType::fp16: return Fold<FloatExtreme<op, Fp16Layout>>::reduction();
    case DataType::bf16: return Fold<FloatExtreme<op, Bf16Layout>>::reduction();
    case DataType::fp32: return Fold<FloatExtreme<op, Fp32Layout>>::reduction();
    case DataType::fp64: return Fold<FloatExtreme<op, Fp64Layout>>::reduction();
    default: return {};
  }
}

Reduction select_extreme(DataType type, ReduceOp op) {
  switch (op) {
    case ReduceOp::min: return select_for<ReduceOp::min>(type);
    case ReduceOp::max: return select_for<ReduceOp::max>(type);
    default: return {};
  }
}

}  // namespace
}  // namespace troupe::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::kernels {

HWY_EXPORT(select_extreme);

Reduction find_extreme(DataType type, ReduceOp op) { return HWY_DYNAMIC_DISPATCH(select_extreme)(type, op); }

}  // namespace troupe::kernels
#endif
