// Averages of types of up to 32 bits. They accumulate in doubles, which can hold 2^20 times any element
// exactly.
#include "platform/kernels/families.hpp"
#include "platform/kernels/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "platform/kernels/averages.cpp"
#include <hwy/foreach_target.h>

#include "platform/kernels/arithmetic-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::kernels::HWY_NAMESPACE {
namespace {

template <class T>
struct Average : PlainRule<double> {
  using Element = T;
  static constexpr bool keeps_accumulators = true;
  static constexpr bool uses_float_unit = true;

  template <class D>
  static HWY_INLINE hn::Vec<D> combine(D /*d*/, hn::Vec<D> left, hn::Vec<D> right) {
    return hn::Add(left, right);
  }

  /// Divides by the number of ranks. The quotient is rounded, but never onto an integer, or a tie of a
  /// narrower type, that the exact quotient differs from. The later conversion therefore gives the correct
  /// result.
  template <class D>
  static HWY_INLINE hn::Vec<D> divide(D d, hn::Vec<D> totals, int ranks) {
    const auto divisor = static_cast<unsigned>(ranks);
    if ((divisor & (divisor - 1)) == 0) {
      // The reciprocal of a power of two is exact, and multiplying is several times faster than dividing.
      constexpr std::uint64_t bias = 1023;
      const std::uint64_t reciprocal = (bias - std::countr_zero(divisor)) << Fp64Layout::fraction_bits;
      return hn::Mul(totals, hn::Set(d, std::bit_cast<double>(reciprocal)));
    }
    return hn::Div(totals, hn::Set(d, ranks));
  }
};

template <class T>
struct IntegerAverage : Average<T> {
  /// Only signed 32-bit integers convert to and from doubles, so unsigned ones are offset into the signed
  /// range.
  static constexpr double unsigned_offset = 0x1p31;

  template <class D>
  static HWY_INLINE hn::Vec<D> widen(D d, hn::Vec<hn::Rebind<T, D>> elements) {
    const hn::Rebind<std::int32_t, D> words;
    if constexpr (std::is_same_v<T, std::int32_t>) {
      return hn::PromoteTo(d, elements);
    } else if constexpr (std::is_same_v<T, std::uint32_t>) {
      const auto shifted = hn::Xor(hn::BitCast(words, elements), hn::SignBit(words));
      return hn::Add(hn::PromoteTo(d, shifted), hn::Set(d, unsigned_offset));
    } else {
      return hn::PromoteTo(d, hn::PromoteTo(words, elements));
    }
  }

  template <class D>
  static HWY_INLINE auto finish(D d, hn::Vec<D> totals, int ranks) {
    const hn::Rebind<std::int32_t, D> words;
    const auto means = hn::Trunc(Average<T>::divide(d, totals, ranks));
    if constexpr (std::is_same_v<T, std::int32_t>) {
      return hn::DemoteTo(words, means);
    } else if constexpr (std::is_same_v<T, std::uint32_t>) {
      const auto shifted = hn::DemoteTo(words, hn::Sub(means, hn::Set(d, unsigned_offset)));
      return hn::BitCast(hn::Rebind<T, D>(), hn::Xor(shifted, hn::SignBit(words)));
    } else {
      return hn::DemoteTo(hn::Rebind<T, D>(), hn::DemoteTo(words, means));
    }
  }
};

struct FloatAverage : Average<float> {
  static constexpr bool has_two_source_loop = true;

  template <class D>
  static HWY_INLINE hn::Vec<D> widen(D d, hn::Vec<hn::Rebind<float, D>> elements) {
    return hn::PromoteTo(d, elements);
  }
  template <class D>
  static HWY_INLINE hn::Vec<D> canonicalize(D d, hn::Vec<D> totals) {
    return with_canonical_nan(d, totals);
  }
  template <class D>
  static HWY_INLINE auto finish(D d, hn::Vec<D> totals, int ranks) {
    return to_float(d, divide(d, totals, ranks));
  }

  template <class D>
  static HWY_INLINE auto to_float(D /*d*/, hn::Vec<D> values) {
    const hn::Rebind<float, D> floats;
#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128
    // Highway's fallbacks turn infinities into finite numbers.
    std::array<double, lanes_in<D>> wide;
    std::array<float, lanes_in<D>> narrow;
    hn::StoreU(values, D(), wide.data());
    std::ranges::transform(wide, narrow.begin(), [](double value) { return static_cast<float>(value); });
    return hn::LoadU(floats, narrow.data());
#else
    return hn::DemoteTo(floats, values);
#endif
  }
};

template <class Format>
struct HalfAverage : FloatAverage {
  using Element = std::uint16_t;
  static constexpr bool has_two_source_loop = false;

  template <class D>
  static HWY_INLINE hn::Vec<D> widen(D d, HalfBits<D> elements) {
    return hn::PromoteTo(d, Format::widen(hn::Rebind<float, D>(), elements));
  }

  /// The conversion from double to 16 bits goes through float, which could round twice. To avoid that, first
  /// round to odd, keeping two more bits than fp16 has. The step to float is then exact, even for bf16's
  /// denormals, and the final result equals that of a single rounding.
  template <class D>
  static HWY_INLINE HalfBits<D> finish(D d, hn::Vec<D> totals, int ranks) {
    const hn::RebindToUnsigned<D> du;
    const auto dropped = hn::Set(du, Fp64Layout::fraction >> (Fp16Layout::fraction_bits + 2));
    const auto bits = hn::BitCast(du, divide(d, totals, ranks));
    const auto sticky = hn::Add(hn::And(bits, dropped), dropped);
    const auto odd = hn::BitCast(d, hn::AndNot(dropped, hn::Or(bits, sticky)));
    return Format::narrow(hn::Rebind<float, D>(), to_float(d, odd));
  }
};

/// An average of two ranks needs no doubles. Halving is exact in float, and rounding one sum to 24 bits and
/// then to 11 or 8 gives the same result as rounding it once.
template <class Format>
void run_half_average(std::span<const Source> sources, std::span<const Sink> sinks, std::size_t count,
                      int ranks) {
  if (ranks != 2 || sources.size() != 2 || any_partial(sources, sinks)) {
    Fold<HalfAverage<Format>>::run(sources, sinks, count, ranks);
  } else if constexpr (std::is_same_v<Format, Bf16Format>) {
    run_bf16<ReduceOp::avg>(sources, sinks, count, ranks);
  } else {
    Fold<HalfArithmetic<ReduceOp::avg, Format>>::run(sources, sinks, count, ranks);
  }
}

Reduction select_average(DataType type) {
  switch (type) {
    case DataType::int8: return Fold<IntegerAverage<std::int8_t>>::reduction();
    case DataType::uint8: return Fold<IntegerAverage<std::uint8_t>>::reduction();
    case DataType::int16: return Fold<IntegerAverage<std::int16_t>>::reduction();
    case DataType::uint16: return Fold<IntegerAverage<std::uint16_t>>::reduction();
    case DataType::int32: return Fold<IntegerAverage<std::int32_t>>::reduction();
    case DataType::uint32: return Fold<IntegerAverage<std::uint32_t>>::reduction();
    case DataType::fp16: return {.run = &run_half_average<Fp16Format>, .accumulator_bytes = sizeof(double)};
    case DataType::bf16: return {.run = &run_half_average<Bf16Format>, .accumulator_bytes = sizeof(double)};
    case DataType::fp32: return Fold<FloatAverage>::reduction();
    default: return {};
  }
}

}  // namespace
}  // namespace troupe::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::kernels {

HWY_EXPORT(select_average);

Reduction find_average(DataType type) { return HWY_DYNAMIC_DISPATCH(select_average)(type); }

}  // namespace troupe::kernels
#endif
