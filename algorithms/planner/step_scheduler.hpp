// Turns what a rank sends and receives, hop by hop, into steps that cannot deadlock.
//
// Transfers fall into waves that both ends of a channel work out alike, with at most a window of frames on
// any channel in each. Every rank makes all the puts of a wave before it waits for a frame of it. So once all
// have finished one wave, every put of the next has credit, and every frame of it arrives.
#pragma once

#include <vector>

#include "algorithms/plan.hpp"

namespace troupe {

class StepScheduler {
 public:
  explicit StepScheduler(const PlanParams& params) : params_(params) {}

  /// Starts on one part of one block, which the following calls are about. Its value begins as the input.
  void begin(int block, int part);
  void send(int peer, int hop, bool partial) { add(Move::send, peer, hop, partial); }
  /// Reduces the peer's value with this rank's, which is on the left unless the peer `leads`.
  void fold(int peer, int hop, bool partial, bool leads = false) {
    add(Move::fold, peer, hop, partial);
    transfers_.back().leads = leads;
    ++block_parts_.back().folds_left;
  }
  /// Replaces this rank's value with the peer's finished one.
  void take(int peer, int hop) { add(Move::take, peer, hop, false); }
  /// The last fold has every contribution.
  void completes() { block_parts_.back().completes = true; }

  /// Adds the steps to a plan that has its `hop_levels`.
  void lower(Plan& plan);

 private:
  enum class Move : std::uint8_t { send, fold, take };

  struct BlockPart {
    int block;
    int part;
    bool completes = false;
    int folds_left = 0;
    Operand value = input;
  };

  struct Transfer {
    int block_part;
    int peer;
    int hop;
    Move move;
    bool partial;
    bool leads = false;
    /// Hops that share a lag follow one another within a round, each on its own beat.
    int lag = 0;
    int beat = 0;
    int wave = 0;
  };

  /// The lags of the first and the last step that use a scratch value.
  struct Lifetime {
    int first;
    int last;
  };

  void add(Move move, int peer, int hop, bool partial) {
    transfers_.push_back({static_cast<int>(block_parts_.size()) - 1, peer, hop, move, partial});
  }
  void order(int hops);
  std::vector<const Transfer*> make_steps(Plan& plan) const;
  void place_values(Plan& plan, const std::vector<const Transfer*>& leaders);
  Operand destination(BlockPart& block_part, bool finished, int lag);
  void allot_scratch(Plan& plan) const;

  PlanParams params_;
  std::vector<BlockPart> block_parts_;
  std::vector<Transfer> transfers_;
  std::vector<Lifetime> lifetimes_;
};

}  // namespace troupe
