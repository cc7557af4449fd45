#pragma once

#include <optional>
#include <troupe/options.hpp>
#include <utility>

#include "messages/clock.hpp"

namespace troupe {

/// Notices that this process was suspended, from a gap between its heartbeats. All communicators of a job
/// share one, because the gap may fall between a shrink's agreement and the start of the new communicator.
class SuspensionWatch {
 public:
  /// Notes that the process runs now. Gives the time at which it last woke from a gap of `length` or more,
  /// if it ever did.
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
