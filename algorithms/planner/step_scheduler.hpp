// Orders one rank's sends and receives into plan steps that cannot deadlock.
//
// A channel between two ranks holds only `PlanParams::max_in_flight` unread frames, so a careless order could
// leave every rank blocked in a send. The scheduler therefore groups transfers into waves, with at most that
// many frames on any channel in each wave. Both ends of a channel compute the same waves, and every rank
// makes all the sends of a wave before it waits for a receive of that wave. Once all ranks have finished one
// wave, no send of the next can block, so all its frames arrive.
#pragma once

#include <vector>

#include "algorithms/plan.hpp"

namespace troupe {

/// Records the transfers that a TreeRouter reports for each block, and then turns them into the steps of a
/// Plan. It also decides where intermediate values live: in the output or in scratch space.
///
/// In the methods below, `peer` is a rank, `hop` is the transfer's time step in the algorithm, and `partial`
/// means that the frame holds an unfinished reduction in the accumulator's type.
class StepScheduler {
 public:
  explicit StepScheduler(const PlanParams& params) : params_(params) {}

  /// Starts one part of one block (a part is every n-th chunk; see `Step::part`). The calls that follow apply
  /// to this rank's value for that part, which starts as its input.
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
  /// Declares that this rank's last `fold` yields the finished reduction.
  void mark_reduced_here() { block_parts_.back().is_reduced_here = true; }

  /// Adds the steps for all recorded transfers to `plan`, whose `hop_levels` must already be set.
  void lower(Plan& plan);

 private:
  enum class TransferKind : std::uint8_t { send, fold, take };

  /// One part of one block, and where its value currently lives.
  struct BlockPart {
    int block;
    int part;
    bool is_reduced_here = false;
    int folds_left = 0;
    Operand value = input;
  };

  struct Transfer {
    int block_part;
    int peer;
    int hop;
    TransferKind kind;
    bool partial;
    bool peer_is_left = false;
    /// `lag` is as in Step. Hops that share a lag run one after another within a round, and `phase` numbers
    /// them.
    int lag = 0;
    int phase = 0;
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
  void order(int hops);
  std::vector<const Transfer*> make_steps(Plan& plan) const;
  void place_values(Plan& plan, const std::vector<const Transfer*>& first_transfers);
  Operand destination(BlockPart& block_part, bool finished, int lag);
  void allocate_scratch(Plan& plan) const;

  PlanParams params_;
  std::vector<BlockPart> block_parts_;
  std::vector<Transfer> transfers_;
  std::vector<Lifetime> lifetimes_;
};

}  // namespace troupe
