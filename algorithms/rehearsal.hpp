// Runs every rank's plan with tokens in place of data, over channels of bounded depth.
//
// A rank runs its steps in order and meets others only through queues, so what each step sees, and whether
// all finish, does not depend on who runs when. One rehearsal therefore stands for every timing.
#pragma once

#include <unordered_map>
#include <utility>
#include <vector>

#include "algorithms/schedule.hpp"

namespace troupe {

/// One collective call, as all its ranks run it.
struct Scene {
  Pattern pattern = Pattern::barrier;
  int root = 0;
  Schedule schedule;
  /// By rank.
  std::vector<Plan> plans;
};

/// Where a rehearsal is.
struct Cue {
  std::size_t scene;
  int rank;
  const Plan& plan;
  const Step& step;
  Slice slice;
};

/// A rank that can go no further.
struct Stall {
  int rank;
  std::size_t scene;
  int peer;
  /// It waits for credit, not for a frame.
  bool sending;
};

template <class Token>
class Rehearsal {
 public:
  /// Ranks go from one scene to the next without waiting for each other.
  Rehearsal(std::span<const Scene> scenes, std::size_t depth)
      : scenes_(scenes), depth_(depth), ranks_(scenes[0].plans.size()) {}

  /// `act(cue, received, sent)` gets a token for each peer among the step's sources, and must add one for
  /// each among its sinks. Gives the ranks that did not finish.
  template <class Act>
  std::vector<Stall> run(Act act) {
    for (int rank = static_cast<int>(ranks_.size()); rank-- > 0;) wake(rank);
    while (!runnable_.empty()) {
      const int rank = runnable_.back();
      runnable_.pop_back();
      ranks_[rank].awake = false;
      advance(rank, act);
    }
    std::vector<Stall> stalls;
    for (int rank = 0; rank < std::ssize(ranks_); ++rank) {
      const Player& player = ranks_[rank];
      if (player.scene < scenes_.size())
        stalls.push_back({rank, player.scene, player.awaited, player.sending});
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
  struct Player {
    std::size_t scene = 0;
    Cursor cursor;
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
    for (Player& player = ranks_[rank]; player.scene < scenes_.size(); ++player.scene, player.cursor = {}) {
      const Scene& scene = scenes_[player.scene];
      const Plan& plan = scene.plans[rank];
      const auto elements_in = [&](const Step& step) { return scene.schedule.elements_in(step.block); };
      const auto run = [&](const Step& step, const Slice& slice) {
        return try_step({player.scene, rank, plan, step, slice}, act);
      };
      if (!player.cursor.advance(plan, scene.schedule, elements_in, run)) return;
    }
  }

  template <class Act>
  bool try_step(const Cue& cue, Act& act) {
    Player& player = ranks_[cue.rank];
    for (const bool sending : {false, true}) {
      std::vector<Queue>& queues = sending ? outboxes_ : inboxes_;
      queues.clear();
      for (const Operand& operand : sending ? cue.plan.sinks(cue.step) : cue.plan.sources(cue.step)) {
        if (operand.place != Place::peer) continue;
        std::vector<Token>& tokens =
            sending ? ranks_.at(operand.index).inboxes[cue.rank] : player.inboxes[operand.index];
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
      if (ranks_[sender].awaited == cue.rank) wake(sender);
    }
    act(cue, received_, sent_);
    for (std::size_t i = 0; i < outboxes_.size(); ++i) {
      outboxes_[i].tokens->push_back(sent_[i]);
      if (ranks_[outboxes_[i].peer].awaited == cue.rank) wake(outboxes_[i].peer);
    }
    return true;
  }

  struct Queue {
    int peer;
    std::vector<Token>* tokens;
  };

  std::span<const Scene> scenes_;
  std::size_t depth_;
  std::vector<Player> ranks_;
  std::vector<int> runnable_;
  std::vector<Queue> inboxes_;
  std::vector<Queue> outboxes_;
  std::vector<Token> received_;
  std::vector<Token> sent_;
};

}  // namespace troupe
