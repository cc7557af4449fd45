// Runs every rank's plan with tokens in place of data, over channels of bounded depth.
//
// A rank runs its steps in order and meets others only through queues, so what each step sees, and whether
// all finish, does not depend on who runs when. One rehearsal therefore stands for every timing.
#pragma once

#include <unordered_map>
#include <utility>
#include <vector>

#include "algorithms/chunking.hpp"

namespace troupe {

/// One collective call, as all its ranks run it.
struct PlannedCall {
  Pattern pattern = Pattern::barrier;
  int root = 0;
  Chunking chunking;
  /// By rank.
  std::vector<Plan> plans;
};

/// Where a rehearsal is.
struct StepContext {
  std::size_t call;
  int rank;
  const Plan& plan;
  const Step& step;
  ChunkRange slice;
};

/// A rank that can go no further.
struct BlockedRank {
  int rank;
  std::size_t call;
  int peer;
  /// It waits for credit, not for a frame.
  bool sending;
};

template <class Token>
class PlanSimulator {
 public:
  /// Ranks go from one scene to the next without waiting for each other.
  PlanSimulator(std::span<const PlannedCall> calls, std::size_t depth)
      : calls_(calls), depth_(depth), ranks_(calls[0].plans.size()) {}

  /// `act(context, received, sent)` gets a token for each peer among the step's sources, and must add one for
  /// each among its sinks. Gives the ranks that did not finish.
  template <class Act>
  std::vector<BlockedRank> run(Act act) {
    for (int rank = static_cast<int>(ranks_.size()); rank-- > 0;) wake(rank);
    while (!runnable_.empty()) {
      const int rank = runnable_.back();
      runnable_.pop_back();
      ranks_[rank].awake = false;
      advance(rank, act);
    }
    std::vector<BlockedRank> stalls;
    for (int rank = 0; rank < std::ssize(ranks_); ++rank) {
      const RankState& player = ranks_[rank];
      if (player.call < calls_.size()) stalls.push_back({rank, player.call, player.awaited, player.sending});
    }
    return stalls;
  }

  /// The sender and the receiver of a frame that nobody read; -1 for both if there is none.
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
    std::size_t call = 0;
    PlanCursor cursor;
    std::unordered_map<int, std::vector<Token>> inboxes;
    bool awake = false;
    int awaited = -1;
    bool sending = false;
  };

  void wake(int rank) {
    if (!std::exchange(ranks_[rank].awake, true)) runnable_.push_back(rank);
  }

  template <class Act>
  void advance(int rank, Act& act) {
    for (RankState& player = ranks_[rank]; player.call < calls_.size(); ++player.call, player.cursor = {}) {
      const PlannedCall& call = calls_[player.call];
      const Plan& plan = call.plans[rank];
      const auto elements_in = [&](const Step& step) { return call.chunking.elements_in(step.block); };
      const auto run = [&](const Step& step, const ChunkRange& slice) {
        return try_step({player.call, rank, plan, step, slice}, act);
      };
      if (!player.cursor.advance(plan, call.chunking, elements_in, run)) return;
    }
  }

  template <class Act>
  bool try_step(const StepContext& context, Act& act) {
    RankState& player = ranks_[context.rank];
    for (const bool sending : {false, true}) {
      std::vector<Queue>& queues = sending ? outboxes_ : inboxes_;
      queues.clear();
      for (const Operand& operand :
           sending ? context.plan.sinks(context.step) : context.plan.sources(context.step)) {
        if (operand.place != Place::peer) continue;
        std::vector<Token>& tokens =
            sending ? ranks_.at(operand.index).inboxes[context.rank] : player.inboxes[operand.index];
        player.awaited = operand.index;
        player.sending = sending;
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
  std::vector<Queue> inboxes_;
  std::vector<Queue> outboxes_;
  std::vector<Token> received_;
  std::vector<Token> sent_;
};

}  // namespace troupe
