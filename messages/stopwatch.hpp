// The stopwatch behind timeouts that must not expire while the process is suspended.
#pragma once

#include <troupe/options.hpp>

#include "messages/clock.hpp"

namespace troupe {

/// Measures how long a wait has lasted, leaving out any time for which this process was suspended. If a
/// scheduler stops a whole job and continues it later, the job's calls must not time out.
///
/// The kernel does not tell a process when it was stopped. So the owner must read the stopwatch at least once
/// every `interval`, and a much longer gap between two readings is treated as a suspension.
class Stopwatch {
 public:
  static constexpr Seconds interval{0.1};

  /// Returns the time counted so far. The first call starts the stopwatch, and returns zero.
  Seconds elapsed(Clock::time_point now = Clock::now()) {
    constexpr Seconds max_gap = 5 * interval;
    if (last_reading_ != Clock::time_point() && now - last_reading_ <= max_gap) {
      elapsed_ += now - last_reading_;
    } else if (last_reading_ != Clock::time_point()) {
      // Count a little of the gap, so that a wait still ends on a host where every reading is late.
      elapsed_ += std::chrono::duration_cast<Clock::duration>(interval);
    }
    last_reading_ = now;
    return elapsed_;
  }

 private:
  /// The clock's epoch until the first reading.
  Clock::time_point last_reading_;
  Clock::duration elapsed_{};
};

}  // namespace troupe
