// The limits on how much of a communicator's collective work is in progress at once, when its calls overlap
// (actors/rank/collectives/turn_scheduler.hpp). A "turn" is a call's plan applied to one chunk of each block.
#pragma once

#include <cstddef>

namespace troupe {

/// Each limit counts from a rank's oldest unfinished turn, and includes later work that has finished. All
/// ranks must have the same limits, because a receiver relies on them to size its stash, in which it keeps
/// the frames that it cannot use yet.
struct OverlapLimits {
  /// A frame's header has 8 bits for the number of its turn.
  static constexpr std::size_t max_turns = 256;
  /// What a frame counts for besides its payload, so that empty frames are bounded too.
  static constexpr std::size_t frame_overhead = 128;

  /// The most that one peer can send before it has to finish its oldest turn.
  [[nodiscard]] std::size_t stash_bytes() const { return bulk_bytes + calls * small_bytes; }

  /// The number of calls. It must not exceed the number of signatures that a CallChecker remembers.
  std::size_t calls = 128;
  /// A call is small if it has one turn, which sends at most this much. Any other call is bulk.
  std::size_t small_bytes = 64U << 10;
  /// What the turns of bulk calls may send, to all peers together. It must be enough for the frames that a
  /// plan may have in flight on one channel.
  std::size_t bulk_bytes = 32U << 20;
};

}  // namespace troupe
