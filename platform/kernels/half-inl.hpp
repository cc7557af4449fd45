// Vector conversions between float and the 16-bit types fp16 and bf16. They need the default floating-point
// mode (see float_mode.hpp). Highway, the SIMD library, includes this file once for each instruction set.
#if defined(TROUPE_KERNELS_HALF_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TROUPE_KERNELS_HALF_INL
#undef TROUPE_KERNELS_HALF_INL
#else
#define TROUPE_KERNELS_HALF_INL
#endif

#include <bit>
#include <limits>
#include <type_traits>

#include "platform/kernels/block-inl.hpp"
#include "platform/kernels/layout.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::kernels::HWY_NAMESPACE {

/// Replaces every NaN by one fixed NaN. Without this, a NaN's bits would depend on the processor and on
/// operand order.
template <class D>
HWY_INLINE hn::Vec<D> with_canonical_nan(D d, hn::Vec<D> values) {
  using T = hn::TFromD<D>;
  constexpr auto nan = std::numeric_limits<T>::quiet_NaN();
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  if constexpr (std::is_same_v<hn::Vec<D>, hn::Vec512<float>>) {
    // One instruction does it. The table has a digit for each class of value, of which the lowest two are the
    // NaNs. 0 selects the first operand, and 1 the value itself.
    return {_mm512_fixupimm_ps(hn::Set(d, nan).raw, values.raw, _mm512_set1_epi32(0x11111100), 0)};
  }
#endif
  return hn::IfThenElse(hn::IsNaN(values), hn::Set(d, nan), values);
}

/// Adds a bias, so that dropping the lowest `places` bits afterwards rounds to nearest even.
template <int places, class D>
HWY_INLINE hn::Vec<D> bias_to_nearest_even(D d, hn::Vec<D> values) {
  const auto odd = hn::And(hn::ShiftRight<places>(values), hn::Set(d, 1));
  return hn::Add(hn::Add(values, hn::Set(d, (1 << (places - 1)) - 1)), odd);
}

/// Shifts right by `places` bits, rounding to nearest even.
template <int places, class D>
HWY_INLINE hn::Vec<D> shift_to_nearest_even(D d, hn::Vec<D> values) {
  return hn::ShiftRight<places>(bias_to_nearest_even<places>(d, values));
}

/// A vector of the raw bits of 16-bit floats, with as many lanes as the vector that the tag `D` describes.
template <class D>
using HalfBits = hn::Vec<hn::Rebind<std::uint16_t, D>>;

/// Bf16Format and Fp16Format have the same interface: `widen` converts to float, and `narrow` rounds back.
/// `d` is Highway's tag for the float vector. The only NaN that `narrow` accepts is the one from
/// `with_canonical_nan`.
struct Bf16Format {
  template <class D>
  static HWY_INLINE hn::Vec<D> widen(D d, HalfBits<D> halves) {
    return hn::BitCast(d, hn::ShiftLeft<bf16_dropped_bits>(hn::PromoteTo(hn::RebindToUnsigned<D>(), halves)));
  }

  template <class D>
  static HWY_INLINE HalfBits<D> narrow(D /*d*/, hn::Vec<D> values) {
    // A signed shift leaves a value in int16's range, which the saturating demotion does not change.
    const hn::RebindToSigned<D> di;
    const auto rounded = shift_to_nearest_even<bf16_dropped_bits>(di, hn::BitCast(di, values));
    return hn::BitCast(hn::Rebind<std::uint16_t, D>(), hn::DemoteTo(hn::Rebind<std::int16_t, D>(), rounded));
  }
};

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2 && !defined(HWY_DISABLE_F16C)

struct Fp16Format {
  template <class D>
  static HWY_INLINE hn::Vec<D> widen(D d, HalfBits<D> halves) {
    return hn::PromoteTo(d, hn::BitCast(hn::Rebind<hwy::float16_t, D>(), halves));
  }

  template <class D>
  static HWY_INLINE HalfBits<D> narrow(D /*d*/, hn::Vec<D> values) {
    return hn::BitCast(hn::Rebind<std::uint16_t, D>(), hn::DemoteTo(hn::Rebind<hwy::float16_t, D>(), values));
  }
};

#else

/// Without the F16C instructions, Highway's own conversions truncate and lose infinities and NaN, so these
/// use integer operations instead.
struct Fp16Format {
  static constexpr int sign_shift = 16;

  template <class D>
  static HWY_INLINE hn::Vec<D> widen(D d, HalfBits<D> halves) {
    const hn::RebindToSigned<D> di;
    const auto bits = hn::PromoteTo(di, halves);
    const auto magnitude = hn::And(bits, hn::Set(di, Fp16Layout::magnitude));
    const auto normal = hn::Add(hn::ShiftLeft<fp16_dropped_bits>(magnitude), hn::Set(di, fp16_rebias));
    const auto denormal = hn::Mul(hn::ConvertTo(d, magnitude), hn::Set(d, fp16_min_denormal));
    const auto is_finite = hn::Lt(magnitude, hn::Set(di, Fp16Layout::infinity));
    const auto is_normal = hn::Gt(magnitude, hn::Set(di, Fp16Layout::fraction));
    auto wide = hn::IfThenElse(is_normal, normal, hn::BitCast(di, denormal));
    wide = hn::Or(wide, hn::IfThenZeroElse(is_finite, hn::Set(di, Fp32Layout::infinity)));
    const hn::RebindToUnsigned<D> du;
    const auto sign = hn::ShiftLeft<sign_shift>(hn::BitCast(du, hn::Xor(bits, magnitude)));
    return hn::BitCast(d, hn::Or(sign, hn::BitCast(du, wide)));
  }

  template <class D>
  static HWY_INLINE HalfBits<D> narrow(D d, hn::Vec<D> values) {
    const hn::RebindToSigned<D> di;
    const auto bits = hn::BitCast(di, values);
    const auto magnitude = hn::And(bits, hn::Set(di, Fp32Layout::magnitude));
    const auto rounded =
        shift_to_nearest_even<fp16_dropped_bits>(di, hn::Sub(magnitude, hn::Set(di, fp16_rebias)));
    const auto normal = hn::Min(rounded, hn::Set(di, Fp16Layout::infinity));
    // Floats just above 0.5 have the same spacing as fp16's denormals, so adding 0.5 does the rounding.
    const auto half = hn::Set(d, 0.5F);
    const auto denormal =
        hn::Sub(hn::BitCast(di, hn::Add(hn::BitCast(d, magnitude), half)), hn::BitCast(di, half));
    const auto is_denormal = hn::Lt(magnitude, hn::Set(di, std::bit_cast<std::int32_t>(fp16_min_normal)));
    const auto is_nan = hn::Gt(magnitude, hn::Set(di, Fp32Layout::infinity));
    auto narrowed = hn::IfThenElse(is_denormal, denormal, normal);
    narrowed = hn::IfThenElse(is_nan, hn::Set(di, Fp16Layout::quiet_nan), narrowed);
    const auto sign = hn::And(hn::ShiftRight<sign_shift>(bits), hn::Set(di, Fp16Layout::sign));
    return hn::DemoteTo(hn::Rebind<std::uint16_t, D>(), hn::Or(sign, narrowed));
  }
};

#endif

}  // namespace troupe::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
