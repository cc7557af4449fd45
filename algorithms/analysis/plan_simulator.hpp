// Runs all ranks' plans for a collective in one thread, passing tokens instead of data. The verifier uses
// symbolic values as tokens to check results, and the timeline uses arrival times to predict speed.
//
// A plan (plan.hpp) is one rank's list of steps. A step reads one chunk of data from each of its sources and
// writes one to each of its sinks. A chunk that goes to another rank is a frame, and the channel between two
// ranks is a FIFO queue of limited capacity.
//
// Ranks interact only through those queues. What each step receives, and whether all ranks finish, is
// therefore independent of scheduling, so one run covers every possible timing.
#pragma once

#include <unordered_map>
#include <utility>
#include <vector>

#include "algorithms/chunking.hpp"

namespace troupe {

/// One collective call, with the plan of every rank.
struct PlannedCall {
  Pattern pattern = Pattern::barrier;
  int root = 0;
  Chunking chunking;
  /// Indexed by rank.
  std::vector<Plan> plans;
  /// The algorithm claims to suit an operator that is not commutative.
  bool keeps_operand_order = false;
};

/// The step that the simulator is running. `call` is an index into the simulated calls, and `slice` is the
/// chunk that the step handles.
struct StepContext {
  std::size_t call;
  int rank;
  const Plan& plan;
  const Step& step;
  ChunkRange slice;
};

/// A rank that cannot finish `call`, because it waits for `peer` forever.
struct BlockedRank {
  int rank;
  std::size_t call;
  int peer;
  /// True if the rank waits for room to send, false if it waits for a frame to arrive.
  bool sending;
};

/// Simulates a series of calls. A `Token` stands for the content of one frame.
template <class Token>
class PlanSimulator {
 public:
  /// Each rank starts its next call without waiting for the others. `depth` is how many unread frames a
  /// channel holds. `calls` must not be empty, and must outlive the simulator.
  PlanSimulator(std::span<const PlannedCall> calls, std::size_t depth)
      : calls_(calls), depth_(depth), ranks_(calls[0].plans.size()) {}

  /// Runs until no rank can proceed, and returns the ranks that did not finish. For each step it calls
  /// `act(context, received, sent)`. `received` has one token for each peer among the step's sources, and
  /// `act` must append one to `sent` for each peer among its sinks.
  template <class Act>
  std::vector<BlockedRank> run(Act act) {
    for (int rank = static_cast<int>(ranks_.size()); rank-- > 0;) wake(rank);
    while (!runnable_.empty()) {
      const int rank = runnable_.back();
      runnable_.pop_back();
      ranks_[rank].is_runnable = false;
      advance(rank, act);
    }
    std::vector<BlockedRank> blocked;
    for (int rank = 0; rank < std::ssize(ranks_); ++rank) {
      const RankState& state = ranks_[rank];
      if (state.call < calls_.size()) blocked.push_back({rank, state.call, state.awaited, state.sending});
    }
    return blocked;
  }

  /// Returns the sender and receiver of a frame that was never read, or {-1, -1} if all were read.
  [[nodiscard]] std::pair<int, int> unread() const {
    for (int rank = 0; rank < std::ssize(ranks_); ++rank) {
      for (const auto& [sender, tokens] : ranks_[rank].inboxes) {
        if (!tokens.empty()) return {sender, rank};
      }
    }
    return {-1, -1};
  }

 private:
  struct RankState {
    /// The index of the call that the rank is in, or the number of calls once it has finished.
    std::size_t call = 0;
    PlanCursor cursor;
    /// The unread frames, by sender.
    std::unordered_map<int, std::vector<Token>> inboxes;
    /// The rank is in `runnable_`.
    bool is_runnable = false;
    /// The peer whose queue the rank examined last. If the rank is blocked, it waits for this peer.
    int awaited = -1;
    /// True if the rank sends to that queue, false if it receives from it.
    bool sending = false;
  };

  void wake(int rank) {
    if (!std::exchange(ranks_[rank].is_runnable, true)) runnable_.push_back(rank);
  }

  /// Runs the rank until it blocks or has finished all calls.
  template <class Act>
  void advance(int rank, Act& act) {
    for (RankState& state = ranks_[rank]; state.call < calls_.size(); ++state.call, state.cursor = {}) {
      const PlannedCall& call = calls_[state.call];
      const Plan& plan = call.plans[rank];
      const auto elements_in = [&](const Step& step) { return call.chunking.elements_in(step.block); };
      const auto run = [&](const Step& step, const ChunkRange& slice) {
        return try_step({state.call, rank, plan, step, slice}, act);
      };
      if (!state.cursor.advance(plan, call.chunking, elements_in, run)) return;
    }
  }

  /// Runs the step and returns true, unless it lacks an incoming frame or room to send.
  template <class Act>
  bool try_step(const StepContext& context, Act& act) {
    RankState& state = ranks_[context.rank];
    for (const bool sending : {false, true}) {
      std::vector<Queue>& queues = sending ? outboxes_ : inboxes_;
      queues.clear();
      for (const Operand& operand :
           sending ? context.plan.sinks(context.step) : context.plan.sources(context.step)) {
        if (operand.place != Place::peer) continue;
        std::vector<Token>& tokens =
            sending ? ranks_.at(operand.index).inboxes[context.rank] : state.inboxes[operand.index];
        state.awaited = operand.index;
        state.sending = sending;
        if (sending ? tokens.size() >= depth_ : tokens.empty()) return false;
        queues.push_back({operand.index, &tokens});
      }
    }
    received_.clear();
    sent_.clear();
    for (const auto& [sender, tokens] : inboxes_) {
      received_.push_back(tokens->at(0));
      tokens->erase(tokens->begin());
      if (ranks_[sender].awaited == context.rank) wake(sender);
    }
    act(context, received_, sent_);
    for (std::size_t i = 0; i < outboxes_.size(); ++i) {
      outboxes_[i].tokens->push_back(sent_[i]);
      if (ranks_[outboxes_[i].peer].awaited == context.rank) wake(outboxes_[i].peer);
    }
    return true;
  }

  struct Queue {
    int peer;
    std::vector<Token>* tokens;
  };

  std::span<const PlannedCall> calls_;
  std::size_t depth_;
  std::vector<RankState> ranks_;
  std::vector<int> runnable_;
  // The queues and tokens of the current step. They are members only so that their memory is reused.
  std::vector<Queue> inboxes_;
  std::vector<Queue> outboxes_;
  std::vector<Token> received_;
  std::vector<Token> sent_;
};

}  // namespace troupe
