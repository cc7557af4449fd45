// Predicts when each rank would run each step of a collective, using the cost model's latencies and
// bandwidths. `troupe plan` draws the result.
#pragma once

#include <cstdint>
#include <vector>

#include "algorithms/algorithm_spec.hpp"
#include "algorithms/chunking.hpp"

namespace troupe {

/// The predicted activity of all ranks in one call.
struct Timeline {
  static constexpr int max_ranks = 256;

  /// One activity of `rank` on one chunk of `block`. `start` and `end` are in seconds from the start of the
  /// call.
  struct Span {
    /// `copy` and `reduce` are steps that occupy the rank. `wire` is a frame in transit from the rank.
    enum class Kind : std::uint8_t { copy, reduce, wire };

    int rank;
    Kind kind;
    int block;
    /// For `wire` spans: the receiving rank, and the topology level that the frame crosses.
    int peer;
    int level;
    double start;
    double end;
  };

  std::vector<Span> spans;
  /// How many real chunks each simulated chunk stands for. Large calls are coarsened so that the spans stay
  /// few enough to draw.
  std::size_t coarsening = 1;
};

/// Simulates one call on the communicator that `group` describes, with rank 0 as the root. Throws if there
/// are more than `Timeline::max_ranks` ranks.
Timeline simulate(const AlgorithmSpec& spec, Pattern pattern, const PayloadSize& payload, const Group& group);

}  // namespace troupe
