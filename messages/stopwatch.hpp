#pragma once

#include <troupe/options.hpp>

#include "messages/clock.hpp"

namespace troupe {

/// Measures a wait, leaving out the time for which this process was suspended. A scheduler that stops a whole
/// job and continues it later must not make its calls time out.
///
/// The kernel does not say when a process was stopped. So the owner reads the stopwatch at least every
/// `interval`, and a much longer gap between two readings is taken for a suspension.
class Stopwatch {
 public:
  static constexpr Seconds interval{0.1};

  /// The first reading starts it.
  Seconds elapsed(Clock::time_point now = Clock::now()) {
    constexpr Seconds longest_gap = 5 * interval;
    if (last_reading_ != Clock::time_point() && now - last_reading_ <= longest_gap) {
      elapsed_ += now - last_reading_;
    } else if (last_reading_ != Clock::time_point()) {
      // Some of it counts, so that a wait still ends on a host where every reading is late.
      elapsed_ += std::chrono::duration_cast<Clock::duration>(interval);
    }
    last_reading_ = now;
    return elapsed_;
  }

 private:
  Clock::time_point last_reading_;
  Clock::duration elapsed_{};
};

}  // namespace troupe
