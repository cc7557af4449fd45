// A plan: one rank's part in a collective, as data.
//
// Buffers are cut into numbered blocks, and blocks into chunks. The executor runs the steps in order, once a
// round, each on one chunk; so a plan knows nothing of counts, types or bytes.
#pragma once

#include <cstdint>
#include <vector>

#include "messages/signature.hpp"

namespace troupe {

enum class Place : std::uint8_t { input, output, peer };

struct Operand {
  Place place = Place::input;
  int peer = 0;
  /// A reduction that is not finished, which travels in the accumulator's type.
  bool partial = false;
};

inline constexpr Operand input{Place::input};
inline constexpr Operand output{Place::output};
constexpr Operand peer(int rank) { return {Place::peer, rank}; }
constexpr Operand partial(int rank) { return {Place::peer, rank, true}; }

/// Folds its sources from the left and stores to every sink, in one pass. A peer as a source is the next
/// frame from it, and as a sink a put. So one source makes a copy, none a signal, and no sink a wait.
struct Step {
  int block = 0;
  std::vector<Operand> sources;
  std::vector<Operand> sinks;
  /// Rounds by which this step trails, so that it works on an earlier chunk while later ones are on their
  /// way. On each channel, receives must trail their puts all by the same amount: frames are taken in order.
  int lag = 0;
};

struct Plan {
  int blocks = 1;
  std::vector<Step> steps;
  /// Chunks that each step handles in a row, within one round.
  int burst = 1;
  /// Some rank's plan has partial operands, so on every rank a chunk must leave room for accumulators.
  bool has_partials = false;
};

/// The collectives that move data differently. The others are one of these with other counts.
enum class Pattern : std::uint8_t {
  barrier,
  broadcast,
  all_reduce,
  reduce,
  all_gather,
  gather,
  reduce_scatter,
  scatter,
  all_to_all,
};

Pattern pattern_of(Collective collective);

/// Whether the call has one vector, which a plan may cut as it likes, instead of a part for each rank.
constexpr bool has_one_vector(Pattern pattern) {
  return pattern == Pattern::barrier || pattern == Pattern::broadcast || pattern == Pattern::all_reduce ||
         pattern == Pattern::reduce;
}

constexpr bool reduces(Pattern pattern) {
  return pattern == Pattern::all_reduce || pattern == Pattern::reduce || pattern == Pattern::reduce_scatter;
}

/// What a planner is asked for.
struct Role {
  /// The rank `distance` places on, round the ring.
  [[nodiscard]] int ahead(int distance) const { return ((rank + distance) % size + size) % size; }
  /// Every other rank, starting with the next, so that the ranks do not all turn to the same one first.
  [[nodiscard]] std::vector<int> others() const;
  /// `first`, then every other rank.
  [[nodiscard]] std::vector<Operand> to_others(std::vector<Operand> first = {}) const;
  /// Each rank's contribution in rank order: this rank's input, and a frame from each other.
  [[nodiscard]] std::vector<Operand> in_rank_order() const;

  Pattern pattern = Pattern::barrier;
  int rank = 0;
  int size = 1;
  int root = 0;
};

}  // namespace troupe
