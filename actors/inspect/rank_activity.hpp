// What a rank actor (this process's member of one communicator) is doing, as far as deadlock detection cares.
// Ranks are numbered as in the communicator.
#pragma once

#include <cstdint>
#include <vector>

#include "actors/inspect/history.hpp"

namespace troupe {

struct RankActivity {
  /// An unfinished call, and the rank that it waits for. That is -1 for a receive from any rank.
  struct WaitingCall {
    CallSummary call;
    int awaited = -1;
  };

  /// The oldest collective, and then every other call that waits for a peer's program.
  std::vector<WaitingCall> waiting;
  /// The rank whose confirmation a close waits for, or -1.
  int close_awaits = -1;
  /// Something is under way that needs no call by another rank's program, such as a join, a put, a receive
  /// that has matched, or a tile that this program has yet to commit.
  bool may_progress = false;
  /// The neighbours that have closed the communicator.
  std::vector<int> departed;
  /// The number of collectives that the rank has begun.
  std::uint64_t collectives = 0;
  /// The number of frames that have come on the channels that `waiting` depends on. A peer's call can finish
  /// long before its data arrives, so only this shows that the calls here are getting on.
  std::uint64_t awaited_frames = 0;
};

}  // namespace troupe
