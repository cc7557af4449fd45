// The rules that compute in float or double: sums, products, and the average of exactly two 16-bit numbers.
// Included once for each instruction set.
#if defined(TROUPE_KERNELS_ARITHMETIC_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TROUPE_KERNELS_ARITHMETIC_INL
#undef TROUPE_KERNELS_ARITHMETIC_INL
#else
#define TROUPE_KERNELS_ARITHMETIC_INL
#endif

#include "platform/kernels/fold-inl.hpp"
#include "platform/kernels/half-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::kernels::HWY_NAMESPACE {

template <ReduceOp op, class T>
struct Arithmetic : PlainRule<T> {
  static constexpr bool uses_float_unit = true;
  static constexpr bool hot = op != ReduceOp::prod;

  template <class D>
  static HWY_INLINE hn::Vec<D> combine([[maybe_unused]] D d, hn::Vec<D> left, hn::Vec<D> right) {
    if constexpr (op == ReduceOp::sum) {
      return hn::Add(left, right);
    } else if constexpr (op == ReduceOp::prod) {
      return hn::Mul(left, right);
    } else {
      const auto half = hn::Set(d, 0.5F);
      return hn::Add(hn::Mul(left, half), hn::Mul(right, half));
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
  static constexpr bool hot = op != ReduceOp::prod && std::is_same_v<Format, Fp16Format>;

  template <class D>
  static HWY_INLINE hn::Vec<D> widen(D d, HalfBits<D> elements) {
    return Format::widen(d, elements);
  }
  template <class D>
  static HWY_INLINE HalfBits<D> finish(D d, hn::Vec<D> totals, int /*ranks*/) {
    return Format::narrow(d, totals);
  }
};

/// Takes two bf16 as one word. Shifts and masks then do the work of the shuffles that keep floats in order,
/// which halves the time; but there is no order in which to store partial results.
template <ReduceOp op>
struct Bf16Pairs : PlainRule<std::uint32_t> {
  using Single = Arithmetic<op, float>;
  static constexpr bool uses_float_unit = true;
  static constexpr bool hot = Single::hot;
  static constexpr std::uint32_t upper_half = ~0U << bf16_dropped_bits;

  template <class D>
  struct Pair {
    hn::Vec<hn::Rebind<float, D>> lower;
    hn::Vec<hn::Rebind<float, D>> upper;
  };

  template <class D>
  static HWY_INLINE Pair<D> widen(D d, hn::Vec<D> words) {
    const hn::Rebind<float, D> df;
    return {hn::BitCast(df, hn::ShiftLeft<bf16_dropped_bits>(words)),
            hn::BitCast(df, hn::And(words, hn::Set(d, upper_half)))};
  }
  template <class D>
  static HWY_INLINE Pair<D> combine(D /*d*/, const Pair<D>& left, const Pair<D>& right) {
    const hn::Rebind<float, D> df;
    return {Single::combine(df, left.lower, right.lower), Single::combine(df, left.upper, right.upper)};
  }
  template <class D>
  static HWY_INLINE Pair<D> settle(D /*d*/, const Pair<D>& totals) {
    const hn::Rebind<float, D> df;
    return {with_canonical_nan(df, totals.lower), with_canonical_nan(df, totals.upper)};
  }
  template <class D>
  static HWY_INLINE hn::Vec<D> finish(D d, const Pair<D>& totals, int /*ranks*/) {
    const auto lower = shift_to_nearest_even<bf16_dropped_bits>(d, hn::BitCast(d, totals.lower));
    const auto upper = bias_to_nearest_even<bf16_dropped_bits>(d, hn::BitCast(d, totals.upper));
    return hn::Or(lower, hn::And(upper, hn::Set(d, upper_half)));
  }
};

inline bool any_partial(std::span<const Source> sources, std::span<const Sink> sinks) {
  return std::ranges::any_of(sources, &Source::partial) || std::ranges::any_of(sinks, &Sink::partial);
}

/// Goes by pairs unless something is partial, or a stream could never start a line with a pair.
template <ReduceOp op>
void run_bf16(std::span<const Source> sources, std::span<const Sink> sinks, std::size_t count, int ranks) {
  using Singles = Fold<HalfArithmetic<op, Bf16Format>>;
  bool by_pairs = !any_partial(sources, sinks);
  for (const Sink& sink : sinks) {
    by_pairs = by_pairs && (!sink.streaming || bytes_to_alignment(sink.data, sizeof(std::uint32_t)) == 0);
  }
  if (!by_pairs) {
    Singles::run(sources, sinks, count, ranks);
    return;
  }
  if (count % 2 != 0) {
    Singles::run_one(sources, sinks, count - 1, ranks);
  }
  Fold<Bf16Pairs<op>>::run(sources, sinks, count / 2, ranks);
}

}  // namespace troupe::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
