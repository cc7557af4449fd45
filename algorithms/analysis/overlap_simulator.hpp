// Runs all ranks' plans for collectives that overlap, passing tokens instead of data, as plan_simulator.hpp
// does for calls that run one at a time.
//
// It follows the rules of actors/rank/collectives/turn_scheduler.hpp. A "turn" is a plan applied to one chunk
// of each block. A rank runs any of the turns in a window that starts at its oldest unfinished one. All turns
// share the channels, and a receiver frees a channel by moving frames to a stash of limited size. The outcome
// could depend on the order of the steps, so a seed chooses that order.
//
// One rule is left to the simulation of whole jobs: a real receiver does not stash a later turn's frame from
// a peer that has already finished the receiver's oldest turn.
#pragma once

#include <algorithm>
#include <list>
#include <map>
#include <random>

#include "algorithms/analysis/plan_simulator.hpp"

namespace troupe {

struct OverlapModel {
  /// How many unreleased frames a channel holds.
  std::size_t depth = 1;
  /// How many turns the window has, and how many turns' worth of frames from one peer the stash holds.
  std::size_t window = 1;
  std::size_t stashed_turns = window;
  std::uint32_t seed = 0;
};

/// Simulates a series of calls, whose plans must not be pipelined. A `Token` stands for a frame's content.
template <class Token>
class OverlapSimulator {
 public:
  /// `calls` must not be empty, and must outlive the simulator.
  OverlapSimulator(std::span<const PlannedCall> calls, const OverlapModel& model)
      : calls_(calls), model_(model), random_(model.seed), ranks_(calls[0].plans.size()) {
    for (RankState& rank : ranks_) {
      for (std::size_t call = 0; call < calls.size(); ++call) {
        // A call whose buffers conflict with an earlier call's has to wait, and each rank has its own
        // buffers.
        const std::size_t first = rank.turns.size();
        const bool waits = calls[call].pattern == Pattern::barrier || random_() % 4 == 0;
        for (std::size_t turn = 0; turn < calls[call].chunking.turns; ++turn)
          rank.turns.push_back({call, PlanCursor::of_turns(turn, 1), waits ? first : 0});
      }
    }
    for (const PlannedCall& call : calls) {
      for (const Plan& plan : call.plans)
        max_stashed_ = std::max(max_stashed_, model.stashed_turns * frames_to_busiest_peer(plan));
    }
  }

  /// Like `PlanSimulator::run`.
  template <class Act>
  std::vector<BlockedRank> run(Act act) {
    for (bool progress = true; progress;) {
      std::vector<std::pair<int, std::size_t>> choices = startable_turns();
      std::ranges::shuffle(choices, random_);
      progress = std::ranges::any_of(choices,
                                     [&](const auto& each) { return advance(each.first, each.second, act); });
    }
    std::vector<BlockedRank> blocked;
    for (const RankState& rank : ranks_) {
      if (rank.oldest < rank.turns.size()) blocked.push_back(rank.turns[rank.oldest].blocked);
    }
    return blocked;
  }

  /// Like `PlanSimulator::unread`.
  [[nodiscard]] std::pair<int, int> unread() const {
    for (const auto& [ends, channel] : channels_) {
      if (!channel.frames.empty()) return ends;
    }
    return {-1, -1};
  }

 private:
  struct Turn {
    std::size_t call;
    PlanCursor cursor;
    /// The turns before this one must finish first.
    std::size_t waits_for;
    bool finished = false;
    BlockedRank blocked{};
  };

  struct RankState {
    /// The turns of all calls, oldest first. An index into this is the same on all ranks.
    std::vector<Turn> turns;
    std::size_t oldest = 0;
  };

  struct Frame {
    std::size_t turn;
    Token token;
    /// The number of frames that were sent before this one.
    std::size_t sequence;
  };

  struct Channel {
    /// The unread frames. The stash has the first `max_stashed_` of them. The next one holds its slot, and
    /// those of all frames after it, whether they have been read or not.
    std::list<Frame> frames;
    std::size_t sent = 0;
  };

  static std::size_t frames_to_busiest_peer(const Plan& plan) {
    std::map<int, std::size_t> frames;
    std::size_t most = 0;
    for (const Step& step : plan.steps) {
      for (const Operand& sink : plan.sinks(step)) {
        if (sink.place == Place::peer) most = std::max(most, ++frames[sink.index]);
      }
    }
    return most;
  }

  [[nodiscard]] std::vector<std::pair<int, std::size_t>> startable_turns() const {
    std::vector<std::pair<int, std::size_t>> turns;
    for (int rank = 0; rank < std::ssize(ranks_); ++rank) {
      const auto& [all, oldest] = ranks_[rank];
      for (std::size_t turn = oldest; turn < std::min(oldest + model_.window, all.size()); ++turn) {
        if (!all[turn].finished && all[turn].waits_for <= oldest) turns.emplace_back(rank, turn);
      }
    }
    return turns;
  }

  [[nodiscard]] bool has_room(const Channel& channel) const {
    return channel.frames.size() <= max_stashed_ ||
           channel.sent - std::next(channel.frames.begin(), max_stashed_)->sequence < model_.depth;
  }

  /// Runs at most one step of the turn. Returns false if the turn is blocked.
  template <class Act>
  bool advance(int rank, std::size_t index, Act& act) {
    RankState& state = ranks_[rank];
    Turn& turn = state.turns[index];
    const PlannedCall& call = calls_[turn.call];
    bool has_run = false;
    turn.finished = turn.cursor.advance(
        call.plans[rank], call.chunking,
        [&](const Step& step) { return call.chunking.elements_in(step.block); },
        [&](const Step& step, const ChunkRange& slice) {
          if (has_run) return false;
          has_run = try_step({turn.call, rank, call.plans[rank], step, slice}, index, act);
          return has_run;
        });
    while (state.oldest < state.turns.size() && state.turns[state.oldest].finished) ++state.oldest;
    return has_run || turn.finished;
  }

  template <class Act>
  bool try_step(const StepContext& context, std::size_t turn, Act& act) {
    const auto block = [&](int peer, bool sending) {
      ranks_[context.rank].turns[turn].blocked = {context.rank, context.call, peer, sending};
      return false;
    };
    std::vector<std::list<Frame>*> inboxes;
    std::vector<Channel*> outboxes;
    for (const Operand& source : context.plan.sources(context.step)) {
      if (source.place != Place::peer) continue;
      inboxes.push_back(&channels_[{source.index, context.rank}].frames);
      if (std::ranges::count(*inboxes.back(), turn, &Frame::turn) == 0) return block(source.index, false);
    }
    for (const Operand& sink : context.plan.sinks(context.step)) {
      if (sink.place != Place::peer) continue;
      outboxes.push_back(&channels_[{context.rank, sink.index}]);
      if (!has_room(*outboxes.back())) return block(sink.index, true);
    }
    std::vector<Token> received;
    std::vector<Token> sent;
    for (std::list<Frame>* frames : inboxes) {
      const auto frame = std::ranges::find(*frames, turn, &Frame::turn);
      received.push_back(frame->token);
      frames->erase(frame);
    }
    act(context, received, sent);
    for (std::size_t i = 0; i < outboxes.size(); ++i)
      outboxes[i]->frames.push_back({turn, sent[i], outboxes[i]->sent++});
    return true;
  }

  std::span<const PlannedCall> calls_;
  OverlapModel model_;
  std::mt19937 random_;
  std::size_t max_stashed_ = 0;
  std::vector<RankState> ranks_;
  /// Keyed by the sender and the receiver.
  std::map<std::pair<int, int>, Channel> channels_;
};

}  // namespace troupe
