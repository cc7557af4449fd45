// Orders one rank's sends and receives into plan steps that cannot deadlock.
//
// A channel between two ranks holds only `PlanParams::max_in_flight` unread frames, so a careless order could
// leave every rank blocked in a send. The scheduler therefore groups transfers into waves, with at most that
// many frames on any channel in each wave. Both ends of a channel compute the same waves, and every rank
// makes all the sends of a wave before it waits for a receive of that wave. Once all ranks have finished one
// wave, no send of the next can block, so all its frames arrive.
//
// The terms are those of plan.hpp: a buffer is cut into blocks and each block into chunks, a frame is a chunk
// in transit, and the plan's steps all run once per round, on one chunk each.
#pragma once

#include <vector>

#include "algorithms/plan.hpp"

namespace troupe {

/// The planner's last stage. A TreeRouter, which knows the algorithm, calls `send`, `fold` and `take` for
/// each block. `emit_steps` then turns those transfers into the steps of a Plan, and decides whether each
/// intermediate value lives in the output or in scratch space (the rank's temporary memory).
///
/// In the methods below, `peer` is a rank, `hop` is the transfer's time step in the algorithm, and `partial`
/// means that the frame holds an unfinished reduction, possibly in a wider type than the elements.
class StepScheduler {
 public:
  explicit StepScheduler(const PlanParams& params) : params_(params) {}

  /// Starts one part of one block. A part is the subset of the block's chunks that take the same route, such
  /// as one direction of a double ring. The calls that follow apply to this rank's value for that part, which
  /// starts as its input.
  void begin(int block, int part);
  /// Sends this rank's value to the peer.
  void send(int peer, int hop, bool partial) { add(TransferKind::send, peer, hop, partial); }
  /// Receives the peer's value and reduces it into this rank's. This rank's value is the left operand unless
  /// `peer_is_left`.
  void fold(int peer, int hop, bool partial, bool peer_is_left = false) {
    add(TransferKind::fold, peer, hop, partial);
    transfers_.back().peer_is_left = peer_is_left;
    ++block_parts_.back().folds_left;
  }
  /// Receives the finished value from the peer, replacing this rank's.
  void take(int peer, int hop) { add(TransferKind::take, peer, hop, false); }
  /// Declares that this rank's last `fold` of the current part yields the finished reduction, which is
  /// therefore stored as elements and not as accumulators.
  void mark_reduced_here() { block_parts_.back().is_reduced_here = true; }

  /// Adds the steps for all recorded transfers to `plan`, whose `hop_levels` must already be set.
  void emit_steps(Plan& plan);

 private:
  enum class TransferKind : std::uint8_t { send, fold, take };

  /// One part of one block, and where its value currently lives.
  struct BlockPart {
    int block;
    int part;
    bool is_reduced_here = false;
    /// How many of the recorded folds `place_values` has yet to visit.
    int folds_left = 0;
    Operand value = input;
  };

  struct Transfer {
    /// An index into `block_parts_`.
    int block_part;
    int peer;
    int hop;
    TransferKind kind;
    bool partial;
    bool peer_is_left = false;
    /// How many rounds late the step starts, so that the hops form a pipeline.
    int lag = 0;
    /// The hop's number among those that share its lag, which run one after another within a round. There are
    /// at most 8 lags, so 16 hops get lags 0,0,1,1,... and phases 0,1,0,1,... If the plan is not pipelined,
    /// every lag is 0 and the phase equals the hop.
    int phase = 0;
    /// The transfer's wave within its phase.
    int wave = 0;
  };

  /// The lags of the first and last steps that use a value in scratch space.
  struct Lifetime {
    int first;
    int last;
  };

  void add(TransferKind kind, int peer, int hop, bool partial) {
    transfers_.push_back({static_cast<int>(block_parts_.size()) - 1, peer, hop, kind, partial});
  }
  /// Sets each transfer's lag, phase and wave, and sorts the transfers into the order in which they run.
  void order(int hops);
  /// Adds a step for each run of similar transfers, and returns each step's first transfer.
  std::vector<const Transfer*> make_steps(Plan& plan) const;
  /// Decides where each step reads and writes this rank's value.
  void place_values(Plan& plan, const std::vector<const Transfer*>& first_transfers);
  /// Returns where to store a new value: the output if it is `finished` and belongs there, or else scratch
  /// space.
  Operand destination(BlockPart& block_part, bool finished, int lag);
  /// Gives each value in scratch space one chunk-sized cell for every round in which it is needed.
  void allocate_scratch(Plan& plan) const;

  PlanParams params_;
  std::vector<BlockPart> block_parts_;
  std::vector<Transfer> transfers_;
  /// One for each value that is stored in scratch space.
  std::vector<Lifetime> lifetimes_;
};

}  // namespace troupe
