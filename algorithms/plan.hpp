// A plan: one rank's part in a collective, as data.
//
// Buffers are cut into numbered blocks, and blocks into chunks. The executor runs the steps in order, once a
// round, each on one chunk; so a plan knows nothing of counts, types or bytes.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "algorithms/pattern.hpp"

namespace troupe {

enum class Place : std::uint8_t { input, output, scratch, peer };

struct Operand {
  /// Which chunk of the scratch space this is, in the step's `turn`th round of work.
  [[nodiscard]] std::size_t cell(std::size_t turn) const { return index + turn % cells; }

  Place place = Place::input;
  /// A reduction that is not finished, which is kept in the accumulator's type.
  bool partial = false;
  /// Set by Plan::add, on a sink: the step reads a frame of the same size from this peer.
  bool replies = false;
  /// Scratch cells that successive rounds use in turn.
  std::uint16_t cells = 1;
  /// The peer's rank, or the first scratch cell.
  int index = 0;
};

using Operands = std::vector<Operand>;

inline constexpr Operand input{Place::input};
inline constexpr Operand output{Place::output};
constexpr Operand peer(int rank, bool partial = false) { return {Place::peer, partial, false, 1, rank}; }
constexpr Operand scratch(int cell, bool partial = false) {
  return {Place::scratch, partial, false, 1, cell};
}

/// Folds its sources from the left and stores to every sink, in one pass. A peer as a source is the next
/// frame from it, and as a sink a put. So one source makes a copy, none a signal, and no sink a wait.
struct Step {
  int block = 0;
  /// Its place on the collective's critical path, from 0.
  int hop = 0;
  /// Rounds by which it trails, so that it works on an earlier chunk while later ones are on their way.
  int lag = 0;
  /// Of a block's chunks, it takes those whose number is this modulo the layout's `parts`.
  int part = 0;

  // Set by Plan::add.
  int first_operand = 0;
  int source_count = 0;
  int sink_count = 0;
};

/// What every rank's plan for one call has in common, and so all that the size of a chunk may depend on.
struct PlanLayout {
  bool operator==(const PlanLayout&) const = default;

  int blocks = 1;
  int parts = 1;
  /// Roughly how many peers a rank talks to, and how many chunks a round it keeps in scratch.
  int peers = 1;
  int relayed = 0;
  /// A chunk must leave room for accumulators.
  bool has_partials = false;
};

struct Plan {
  void add(Step step, std::span<const Operand> sources, std::span<const Operand> sinks);
  void add(const Step& step, std::initializer_list<Operand> sources, std::initializer_list<Operand> sinks) {
    add(step, std::span(sources), std::span(sinks));
  }

  [[nodiscard]] std::span<const Operand> sources(const Step& step) const {
    return std::span(operands).subspan(step.first_operand, step.source_count);
  }
  [[nodiscard]] std::span<const Operand> sinks(const Step& step) const {
    return std::span(operands).subspan(step.first_operand + step.source_count, step.sink_count);
  }

  PlanLayout layout;
  /// For each hop, the highest level of the topology that it may cross.
  std::vector<int> hop_levels;
  std::vector<Step> steps;
  Operands operands;
  int max_lag = 0;
  /// In one step.
  int max_operands = 0;
  int scratch_cells = 0;
  bool reads_output = false;
  /// A chunk of the input may be read after its step has run, though the output is the same memory.
  bool allows_in_place_zero_copy = false;
};

/// Whether, in place, a result may replace input that a peer has yet to read.
bool has_in_place_hazard(const Plan& plan, Pattern pattern);

/// What a planner is asked for.
struct PlanParams {
  /// The rank `distance` places on, round the ring.
  [[nodiscard]] int ahead(int distance) const { return ((rank + distance) % size + size) % size; }
  /// Every other rank, starting with the next, so that the ranks do not all turn to the same one first.
  [[nodiscard]] std::vector<int> others() const;
  /// `first`, then every other rank.
  [[nodiscard]] Operands to_others(Operands first = {}) const;
  /// Each rank's contribution in rank order: this rank's input, and a frame from each other.
  [[nodiscard]] Operands in_rank_order() const;

  Pattern pattern = Pattern::barrier;
  int rank = 0;
  int size = 1;
  int root = 0;
  /// Frames that the plan may put on a channel before it needs the peer to have read one.
  int max_in_flight = 1;
  /// The call takes several rounds, so that lags pay.
  bool pipelined = false;
};

}  // namespace troupe
