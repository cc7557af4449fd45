// A plan describes one rank's part in a collective as data: a list of steps that copy, reduce, send and
// receive. The planner builds it, and the rank's executor runs it.
//
// The call's buffers are cut into numbered blocks, and each block into chunks. The executor runs the list
// once per round, and each step handles one chunk of its block in each round. A plan therefore does not
// depend on counts, types or sizes; chunking.hpp supplies those. A chunk travels to another rank as one
// frame, over a channel that delivers frames in order and holds only a few unread ones.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "algorithms/pattern.hpp"

namespace troupe {

/// Where a step reads or writes a chunk: the caller's two buffers, the rank's temporary memory (`scratch`, an
/// array of chunk-sized cells), or the channel to another rank (`peer`).
enum class Place : std::uint8_t { input, output, scratch, peer };

/// A source or a sink (destination) of a step.
struct Operand {
  /// For a scratch operand, the cell that the step uses in its `turn`, which is the round minus its lag.
  [[nodiscard]] std::size_t cell(std::size_t turn) const { return index + turn % cells; }

  Place place = Place::input;
  /// The chunk is an unfinished reduction, stored in the accumulator's type (for example, float for fp16).
  bool partial = false;
  /// Set by Plan::add on a peer sink if the same step also reads a frame of the same size from that peer. The
  /// executor can then send the result back in the buffer that it has just read, which is still in the cache.
  bool replies = false;
  /// How many consecutive scratch cells the operand rotates through, one per round. A value that is read some
  /// rounds after it was written needs several, so that later chunks do not overwrite it.
  std::uint16_t cells = 1;
  /// For a peer operand, the peer's rank. For a scratch operand, its first cell.
  int index = 0;
};

using Operands = std::vector<Operand>;

inline constexpr Operand input{Place::input};
inline constexpr Operand output{Place::output};
constexpr Operand peer(int rank, bool partial = false) { return {Place::peer, partial, false, 1, rank}; }
constexpr Operand scratch(int cell, bool partial = false) {
  return {Place::scratch, partial, false, 1, cell};
}

/// Reduces its sources from left to right and stores the result to every sink, in one pass. A peer as a
/// source means the next frame from that rank, and a peer as a sink means a frame sent to it.
///
/// A step with one source is a copy. With no source it sends an empty signal, and with no sink it only waits.
struct Step {
  int block = 0;
  /// The algorithm's time step, from 0, to which this step belongs. In a ring, a chunk takes one hop for each
  /// rank that it is passed to.
  int hop = 0;
  /// The number of rounds by which the step starts late. This pipelines the hops: the step works on an early
  /// chunk while later chunks are still in transit.
  int lag = 0;
  /// Which of the block's routes the step belongs to. It handles the chunks whose number, modulo
  /// `PlanLayout::parts`, equals this.
  int part = 0;

  // The step's range in `Plan::operands`, sources first. Set by Plan::add.
  int first_operand = 0;
  int source_count = 0;
  int sink_count = 0;
};

/// The properties that are equal in all ranks' plans for one call. The chunk size may depend only on these,
/// because the ranks must agree on it.
struct PlanLayout {
  bool operator==(const PlanLayout&) const = default;

  int blocks = 1;
  /// The number of routes to which each block's chunks are dealt out in rotation. A double ring has 2: even
  /// chunks go one way around, and odd chunks the other.
  int parts = 1;
  /// Roughly how many peers a rank talks to. More peers mean smaller chunks, to bound the channels' memory.
  int peers = 1;
  /// Roughly how many chunks of each part a rank keeps in scratch space per round. More mean smaller chunks,
  /// to bound that space.
  int relayed = 0;
  /// Frames may hold accumulators, which can be larger than elements, so chunks must leave room for them.
  bool has_partials = false;
};

/// The steps that one rank runs for one collective. planner/planner.hpp builds it.
struct Plan {
  /// Appends a step with these operands.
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
  /// For each hop, the highest topology level that its frames may cross (an index into `Topology::levels`).
  /// It tells the cost model whether to charge, say, the latency within a host or between hosts.
  std::vector<int> hop_levels;
  std::vector<Step> steps;
  Operands operands;
  int max_lag = 0;
  /// The largest number of sources and sinks in one step.
  int max_operands = 0;
  /// How many cells of scratch space the executor must provide.
  int scratch_cells = 0;
  /// Some step uses the output buffer as a source.
  bool reads_output = false;
  /// A sending step may skip its copy and let the peer read the input later, through shared memory. This says
  /// whether that is still safe when input and output are the same buffer. The planner leaves it false, and
  /// whoever caches the plan sets it to `!has_in_place_hazard(...)`.
  bool allows_in_place_zero_copy = false;
};

/// True if, when input and output are the same buffer, a result may overwrite input that a peer has yet to
/// read directly.
bool has_in_place_hazard(const Plan& plan, Pattern pattern);

/// What a plan is built for: the collective, and this rank's position in it. The methods help to write plans
/// by hand.
struct PlanParams {
  /// The rank that is `distance` places ahead around the ring. `distance` may be negative.
  [[nodiscard]] int ahead(int distance) const { return ((rank + distance) % size + size) % size; }
  /// All other ranks, starting with the next one, so that the ranks do not all send to the same peer first.
  [[nodiscard]] std::vector<int> others() const;
  /// Returns the operands in `first`, followed by a peer operand for each other rank.
  [[nodiscard]] Operands to_others(Operands first = {}) const;
  /// Returns one source for each rank, in rank order: `input` for this rank, and a peer operand for each
  /// other.
  [[nodiscard]] Operands in_rank_order() const;

  Pattern pattern = Pattern::barrier;
  int rank = 0;
  int size = 1;
  /// The root rank of a broadcast, reduce, gather or scatter.
  int root = 0;
  /// How many frames the plan may send on one channel before the peer must have read one.
  int max_in_flight = 1;
  /// The call takes several rounds, so it is worth giving steps a lag.
  bool pipelined = false;
};

}  // namespace troupe
