// When each rank would run each of its steps, by the figures of the cost model.
#pragma once

#include <cstdint>
#include <vector>

#include "algorithms/algorithm_spec.hpp"
#include "algorithms/chunking.hpp"

namespace troupe {

struct Timeline {
  static constexpr int max_ranks = 256;

  struct Span {
    /// A step takes a rank's own time; `wire` is a frame on its way from it.
    enum class Kind : std::uint8_t { copy, reduce, wire };

    int rank;
    Kind kind;
    int block;
    /// Where a frame goes, and the level that it crosses.
    int peer;
    int level;
    double start;
    double end;
  };

  std::vector<Span> spans;
  /// How many of the call's chunks each one here stands for, to keep the spans few enough to draw.
  std::size_t coarsening = 1;
};

/// Throws for more than `Timeline::max_ranks`.
Timeline simulate(const AlgorithmSpec& spec, Pattern pattern, const PayloadSize& payload, const Group& group);

}  // namespace troupe
