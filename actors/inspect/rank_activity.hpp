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

  /// The number of frames that have ever come on one channel from `peer`.
  struct Arrivals {
    int peer = 0;
    std::uint64_t frames = 0;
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
  /// One entry for each channel that carries data.
  std::vector<Arrivals> arrivals;
};

}  // namespace troupe
