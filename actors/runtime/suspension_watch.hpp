// Detects that this process was suspended, for example by SIGSTOP or a debugger. The failure detector needs
// to know, because the other ranks may have declared this one dead meanwhile.
#pragma once

#include <optional>
#include <troupe/options.hpp>
#include <utility>

#include "messages/clock.hpp"

namespace troupe {

/// Takes a long gap between two of its calls, which come with every heartbeat, for a suspension. All
/// communicators of a job share one watch, because the gap may fall between the end of a shrink and the start
/// of the new communicator.
class SuspensionWatch {
 public:
  /// Records that the process is running now. Returns the time at which the latest gap of at least `length`
  /// ended, or nothing if there has been none.
  std::optional<Clock::time_point> last_resume(Seconds length) {
    const Clock::time_point now = Clock::now();
    if (now - std::exchange(last_seen_running_, now) >= length) last_resume_ = now;
    return last_resume_;
  }

 private:
  Clock::time_point last_seen_running_ = Clock::now();
  std::optional<Clock::time_point> last_resume_;
};

}  // namespace troupe
