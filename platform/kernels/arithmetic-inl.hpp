// The arithmetic of the floating-point reductions: sums, products, and the average of exactly two 16-bit
// floats. Each struct is a "rule" for the loop `Fold` in fold-inl.hpp, where PlainRule documents the members.
// Highway, the SIMD library, includes this file once for each instruction set. `d` is its tag for a vector
// type.
//
// A reduction reads sources and writes sinks. A "partial" one holds an unfinished result in the wider type
// that the rule computes in, and a "streaming" sink is written with stores that bypass the cache.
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

/// The rule for float or double. For `avg` it halves and adds, so it works for exactly two sources only.
template <ReduceOp op, class T>
struct Arithmetic : PlainRule<T> {
  static constexpr bool uses_float_unit = true;
  static constexpr bool prefetches = true;
  static constexpr bool has_two_source_loop = op != ReduceOp::prod;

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
  static HWY_INLINE hn::Vec<D> canonicalize(D d, hn::Vec<D> totals) {
    return with_canonical_nan(d, totals);
  }
};

/// The rule for fp16 or bf16, which accumulates in float. `Format` supplies the conversions.
template <ReduceOp op, class Format>
struct HalfArithmetic : Arithmetic<op, float> {
  using Element = std::uint16_t;
  static constexpr bool keeps_accumulators = true;
  static constexpr bool has_two_source_loop = op != ReduceOp::prod && std::is_same_v<Format, Fp16Format>;

  template <class D>
  static HWY_INLINE hn::Vec<D> widen(D d, HalfBits<D> elements) {
    return Format::widen(d, elements);
  }
  template <class D>
  static HWY_INLINE HalfBits<D> finish(D d, hn::Vec<D> totals, int /*ranks*/) {
    return Format::narrow(d, totals);
  }
};

/// A faster rule for bf16, which loads two elements as one 32-bit word and separates them with a shift and a
/// mask. That avoids the shuffles that keep elements in order, and halves the time. The accumulators are then
/// out of order, so this rule cannot read or write partial results.
template <ReduceOp op>
struct Bf16Pairs : PlainRule<std::uint32_t> {
  using Single = Arithmetic<op, float>;
  static constexpr bool uses_float_unit = true;
  static constexpr bool has_two_source_loop = Single::has_two_source_loop;
  static constexpr bool prefetches = true;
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
  static HWY_INLINE Pair<D> canonicalize(D /*d*/, const Pair<D>& totals) {
    return totals;
  }
  /// Rounds both halves at once, in 16-bit lanes. A NaN that came from bf16 inputs has zeros in the dropped
  /// bits, so rounding leaves it a NaN.
  template <class D>
  static HWY_INLINE hn::Vec<D> finish(D d, const Pair<D>& totals, int /*ranks*/) {
    const hn::Repartition<std::uint16_t, D> du;
    const hn::Repartition<std::int16_t, D> di;
    const auto lower = hn::BitCast(d, totals.lower);
    const auto upper = hn::BitCast(d, totals.upper);
    const auto kept =
        hn::OddEven(hn::BitCast(du, upper), hn::BitCast(du, hn::ShiftRight<bf16_dropped_bits>(lower)));
    const auto dropped =
        hn::OddEven(hn::BitCast(du, hn::ShiftLeft<bf16_dropped_bits>(upper)), hn::BitCast(du, lower));
    // Round to nearest even: for an odd result, setting the lowest dropped bit turns a tie into more than
    // half.
    const auto one = hn::Set(du, 1);
    const auto up =
        hn::ShiftRight<bf16_dropped_bits - 1>(hn::SaturatedSub(hn::OrAnd(dropped, kept, one), one));
    const auto rounded = hn::BitCast(di, hn::Add(kept, up));
    const auto is_nan =
        hn::Gt(hn::And(rounded, hn::Set(di, Bf16Layout::magnitude)), hn::Set(di, Bf16Layout::infinity));
    return hn::BitCast(d, hn::IfThenElse(is_nan, hn::Set(di, Bf16Layout::quiet_nan), rounded));
  }
};

inline bool any_partial(std::span<const Source> sources, std::span<const Sink> sinks) {
  return std::ranges::any_of(sources, &Source::partial) || std::ranges::any_of(sinks, &Sink::partial);
}

/// Reduces bf16 with Bf16Pairs where possible. It falls back to single elements if a buffer holds partial
/// results, or if a streaming sink is not 4-byte aligned, since pairs would then never reach a cache-line
/// boundary.
template <ReduceOp op>
void run_bf16(std::span<const Source> sources, std::span<const Sink> sinks, std::size_t count, int ranks) {
  using Singles = Fold<HalfArithmetic<op, Bf16Format>>;
#if HWY_TARGET == HWY_SCALAR
  Singles::run(sources, sinks, count, ranks);
#else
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
#endif
}

}  // namespace troupe::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
