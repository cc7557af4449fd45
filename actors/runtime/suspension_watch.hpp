// Detects that this process was suspended, for example by SIGSTOP or a debugger. A rank's failure detector
// needs to know, because the other ranks may have declared this rank dead meanwhile, and gone on without it.
#pragma once

#include <optional>
#include <troupe/options.hpp>
#include <utility>

#include "messages/clock.hpp"

namespace troupe {

/// The kernel does not report a suspension. So the failure detector calls `last_resume` with every heartbeat,
/// and a long gap between two calls is taken to be a suspension.
///
/// All communicators of a job in this process share one watch. A watch for each would miss a suspension that
/// falls between the end of a failed communicator and the start of the one that replaces it.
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
