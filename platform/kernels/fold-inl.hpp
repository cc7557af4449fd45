// The loop that all vectorised reductions share. A rule, a class shaped like PlainRule, supplies the
// arithmetic for one type and operator. Highway, the SIMD library, includes this file once for each
// instruction set.
//
// The loop combines several source buffers element by element, and writes the result to several sinks. It
// computes in an accumulator type, which may be wider than the elements. A "partial" buffer holds an
// unfinished reduction, and a "streaming" sink is written with stores that bypass the cache.
#if defined(TROUPE_KERNELS_FOLD_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TROUPE_KERNELS_FOLD_INL
#undef TROUPE_KERNELS_FOLD_INL
#else
#define TROUPE_KERNELS_FOLD_INL
#endif

#include <hwy/cache_control.h>

#include <algorithm>
#include <type_traits>

#include "platform/kernels/block-inl.hpp"
#include "platform/kernels/float_mode.hpp"
#include "platform/kernels/kernels.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::kernels::HWY_NAMESPACE {

/// The base of all rules, with the defaults for a reduction that accumulates in its element type. A derived
/// rule adds `combine(d, left, right)`, and redeclares any member that differs. In each function, `d` is
/// Highway's tag for the vector of accumulators.
template <class T>
struct PlainRule {
  /// The type of a value in the caller's buffers.
  using Element = T;
  /// The type in which values are combined.
  using Accumulator = T;
  /// True if partial results are stored as accumulators. A rule whose `finish` loses nothing leaves this
  /// false, and stores them as elements.
  static constexpr bool keeps_accumulators = false;
  /// True if the rule needs the default floating-point mode.
  static constexpr bool uses_float_unit = false;
  /// True to generate specialised loops for two sources. They save a few nanoseconds per call, and cost build
  /// time.
  static constexpr bool has_two_source_loop = false;

  /// True to prefetch the sources. The processor alone does not look far enough ahead to hide the latency of
  /// lines that another core has written, least of all if it must convert each element. It costs build time.
  static constexpr bool prefetches = false;

  /// Converts elements to accumulators.
  template <class D>
  static HWY_INLINE hn::Vec<D> widen(D /*d*/, hn::Vec<D> elements) {
    return elements;
  }
  /// Runs once after the last source, for partial and finished results alike. Floating-point rules use it to
  /// make all NaNs equal.
  template <class D>
  static HWY_INLINE hn::Vec<D> canonicalize(D /*d*/, hn::Vec<D> accumulators) {
    return accumulators;
  }
  /// Converts accumulators to finished elements. An average divides by `ranks` here.
  template <class D>
  static HWY_INLINE hn::Vec<D> finish(D /*d*/, hn::Vec<D> accumulators, int /*ranks*/) {
    return accumulators;
  }
};

/// Turns a rule into a Reduction; see kernels.hpp for the contract of `run`.
template <class Rule>
class Fold {
 public:
  static Reduction reduction() { return {.run = &run, .accumulator_bytes = stride(true)}; }

  static void run(std::span<const Source> sources, std::span<const Sink> sinks, std::size_t count,
                  int ranks) {
    [[maybe_unused]] const Mode mode;
    if constexpr (Rule::has_two_source_loop) {
      if (sources.size() == 2 && sinks.size() <= 2 && is_plain(sources[0]) && is_plain(sources[1]) &&
          is_plain(sinks.front()) && is_plain(sinks.back())) {
        // Pass local copies with constant flags, so that the compiler keeps the pointers in registers and
        // removes the branches.
        const std::array pair{plain(sources[0]), plain(sources[1])};
        if (sinks.size() == 1) {
          sweep(pair, std::array{plain(sinks[0])}, 0, count, ranks);
        } else {
          sweep(pair, std::array{plain(sinks[0]), plain(sinks[1])}, 0, count, ranks);
        }
        return;
      }
    }
    run_any(sources, sinks, count, ranks);
  }

  /// Reduces only the element at `index`.
  static void run_one(std::span<const Source> sources, std::span<const Sink> sinks, std::size_t index,
                      int ranks) {
    [[maybe_unused]] const Mode mode;
    sweep_any(sources, sinks, index, index + 1, ranks);
  }

 private:
  using Element = typename Rule::Element;
  using Accumulator = typename Rule::Accumulator;
  struct AnyMode {};
  using Mode = std::conditional_t<Rule::uses_float_unit, DefaultFloatMode, AnyMode>;

  /// The number of vectors per iteration. Independent loads hide the latency of cache lines that another core
  /// has just written.
  static constexpr std::size_t unroll = 4;
  static constexpr std::size_t prefetch_bytes = 1024;

  static constexpr bool holds_accumulators(bool partial) { return Rule::keeps_accumulators && partial; }
  /// The size in bytes of one value in a buffer.
  static constexpr std::size_t stride(bool partial) {
    return holds_accumulators(partial) ? sizeof(Accumulator) : sizeof(Element);
  }
  /// A plain buffer holds elements, and is not streaming.
  static bool is_plain(const Source& source) { return !holds_accumulators(source.partial); }
  static bool is_plain(const Sink& sink) { return !holds_accumulators(sink.partial) && !sink.streaming; }
  static Source plain(const Source& source) { return {.data = source.data, .partial = false}; }
  static Sink plain(const Sink& sink) { return {.data = sink.data, .partial = false, .streaming = false}; }

  /// The general case of `run`. Streaming stores must be aligned, so it handles the elements before a
  /// streaming sink's first cache-line boundary separately.
  static HWY_NOINLINE void run_any(std::span<const Source> sources, std::span<const Sink> sinks,
                                   std::size_t count, int ranks) {
    const auto streamed = std::ranges::find(sinks, true, &Sink::streaming);
    if (streamed == sinks.end()) {
      sweep_any(sources, sinks, 0, count, ranks);
      return;
    }
    const std::size_t head =
        std::min(count, bytes_to_alignment(streamed->data, cache_line) / stride(streamed->partial));
    sweep_any(sources, sinks, 0, head, ranks);
    sweep_any(sources, sinks, head, count, ranks);
    hwy::FlushStream();
  }

  /// An out-of-line `sweep`, so that its callers share one copy of the loops.
  static HWY_NOINLINE void sweep_any(std::span<const Source> sources, std::span<const Sink> sinks,
                                     std::size_t index, std::size_t end, int ranks) {
    sweep(sources, sinks, index, end, ranks);
  }

  /// Reduces the elements from `index` up to, but not including, `end`.
  template <class Sources, class Sinks>
  static HWY_INLINE void sweep(const Sources& sources, const Sinks& sinks, std::size_t index, std::size_t end,
                               int ranks) {
    using Full = hn::ScalableTag<Accumulator>;
    constexpr std::size_t lanes = lanes_in<Full>;
    if constexpr (lanes > 1) {
      if constexpr (Rule::prefetches) {
        constexpr std::size_t ahead = prefetch_bytes / sizeof(Element);
        // Stop short of the end, since another core may be writing the memory that follows.
        if (index + ahead + unroll * lanes <= end) prefetch<ahead>(sources, index);
        for (; index + ahead + unroll * lanes <= end; index += unroll * lanes) {
          prefetch<unroll * lanes>(sources, index + ahead);
          step<Full, unroll>(sources, sinks, index, ranks);
        }
      }
      for (; index + unroll * lanes <= end; index += unroll * lanes) {
        step<Full, unroll>(sources, sinks, index, ranks);
      }
      for (; index + lanes <= end; index += lanes) {
        step<Full, 1>(sources, sinks, index, ranks);
      }
    }
    // The remaining elements use the same rule, one lane at a time, so their results match the vector loop's
    // bit for bit.
    for (; index < end; ++index) {
      step<hn::CappedTag<Accumulator, 1>, 1>(sources, sinks, index, ranks);
    }
  }

  template <std::size_t count, class Sources>
  static HWY_INLINE void prefetch(const Sources& sources, std::size_t index) {
    for (const Source& source : sources) {
      // Two calls with constant sizes let the compiler unroll both loops.
      if (holds_accumulators(source.partial)) {
        prefetch_lines<count * stride(true)>(source.data + index * stride(true));
      } else {
        prefetch_lines<count * stride(false)>(source.data + index * stride(false));
      }
    }
  }

  /// Reads all sources before writing any sink, so a sink may also be a source.
  template <class D, std::size_t vectors, class Sources, class Sinks>
  static HWY_INLINE void step(const Sources& sources, const Sinks& sinks, std::size_t index, int ranks) {
    auto total = read<D, vectors>(sources[0], index);
    for (std::size_t source = 1; source < sources.size(); ++source) {
      const auto next = read<D, vectors>(sources[source], index);
      for (std::size_t i = 0; i < vectors; ++i) {
        total[i] = Rule::combine(D(), total[i], next[i]);
      }
    }
    for (std::size_t i = 0; i < vectors; ++i) {
      total[i] = Rule::canonicalize(D(), total[i]);
    }
    write<D>(total, sinks, index, ranks);
  }

  template <class D, std::size_t vectors>
  static HWY_INLINE auto read(const Source& source, std::size_t index) {
    using Narrow = hn::Rebind<Element, D>;
    std::array<decltype(Rule::widen(D(), hn::Zero(Narrow()))), vectors> values;
    if constexpr (Rule::keeps_accumulators) {
      if (source.partial) {
        for (std::size_t i = 0; i < vectors; ++i) {
          values[i] = load(D(), source.data + index * sizeof(Accumulator) + i * bytes_in<D>);
        }
        return values;
      }
    }
    for (std::size_t i = 0; i < vectors; ++i) {
      values[i] =
          Rule::widen(D(), load(Narrow(), source.data + index * sizeof(Element) + i * bytes_in<Narrow>));
    }
    return values;
  }

  template <class D, class Total, std::size_t vectors, class Sinks>
  static HWY_INLINE void write(const std::array<Total, vectors>& total, const Sinks& sinks, std::size_t index,
                               int ranks) {
    if constexpr (Rule::keeps_accumulators) {
      bool wants_elements = false;
      for (const Sink& sink : sinks) {
        if (sink.partial) {
          store(Block<D, vectors>{total}, sink.data + index * sizeof(Accumulator), sink.streaming);
        } else {
          wants_elements = true;
        }
      }
      if (!wants_elements) {
        return;
      }
    }
    Block<hn::Rebind<Element, D>, vectors> finished;
    for (std::size_t i = 0; i < vectors; ++i) {
      finished.at[i] = Rule::finish(D(), total[i], ranks);
    }
    const auto elements = join_short(finished);
    for (const Sink& sink : sinks) {
      if (!holds_accumulators(sink.partial)) {
        store(elements, sink.data + index * sizeof(Element), sink.streaming);
      }
    }
  }
};

}  // namespace troupe::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
