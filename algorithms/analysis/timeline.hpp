// Predicts when each rank would run each step of a collective, using the cost model's latencies and
// bandwidths. `troupe plan` draws the result.
//
// A collective's buffer is cut into numbered blocks, and each block into chunks. A step copies or reduces one
// chunk, and a chunk that is sent to another rank is a frame.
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
    /// For a `wire` span, the receiving rank. Otherwise equal to `rank`.
    int peer;
    /// For a `wire` span, the index in `Topology::levels` of the lowest level on which the two ranks share a
    /// group, which tells a link within a host from one between hosts. Otherwise 0.
    int level;
    double start;
    double end;
  };

  std::vector<Span> spans;
  /// How many real chunks each simulated chunk stands for. Large calls are coarsened so that the spans stay
  /// few enough to draw.
  std::size_t coarsening = 1;
};

/// Simulates one call of the collective `pattern` with the algorithm `spec`. If the collective has a root,
/// that is rank 0. Throws if there are more than `Timeline::max_ranks` ranks.
Timeline simulate(const AlgorithmSpec& spec, Pattern pattern, const PayloadSize& payload,
                  const CommunicatorInfo& communicator);

}  // namespace troupe
