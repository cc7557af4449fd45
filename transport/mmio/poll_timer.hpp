// The timer that polls an MMIO region (mapped memory that ranks share), which has no interrupts to announce
// new data.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>

#include "transport/io_context.hpp"

namespace troupe::mmio {

/// Calls a function repeatedly on an I/O loop. The delay doubles from `min_delay` to `max_delay` while there
/// is no traffic, and returns to `min_delay` when there is some.
class PollTimer {
 public:
  static constexpr std::chrono::microseconds min_delay{50};
  static constexpr std::chrono::microseconds max_delay{10'000};

  /// The timer does not run until the first call of `reset_backoff`.
  PollTimer(asio::io_context& io, std::function<void()> poll);
  PollTimer(const PollTimer&) = delete;
  PollTimer& operator=(const PollTimer&) = delete;
  ~PollTimer();

  /// Records that data has moved. This does not restart the timer, because a thread that is busy-waiting for
  /// a call polls the region itself. The next `before_sleep` restarts it.
  void note_traffic() { ++traffic_; }
  /// Restarts the timer with the minimum delay, unless it already has that delay.
  void reset_backoff();
  /// Call this when the loop is about to sleep. If data has moved since the last reset, more is likely, so
  /// this returns to the minimum delay.
  void before_sleep() {
    if (traffic_ != traffic_at_reset_) reset_backoff();
  }

 private:
  struct Timer;

  void schedule(std::chrono::microseconds delay);
  void fire();

  std::function<void()> poll_;
  /// Shared so that a pending wait, which has a weak pointer, can tell that this object is gone.
  std::shared_ptr<Timer> timer_;
  std::chrono::microseconds delay_ = max_delay;
  /// The number of calls of `note_traffic`, now and at the last `reset_backoff`.
  std::uint64_t traffic_ = 0;
  std::uint64_t traffic_at_reset_ = 0;
};

}  // namespace troupe::mmio
