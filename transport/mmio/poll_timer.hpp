// A region has no interrupts. This timer stands in for them, and slows down while nothing moves.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>

#include "transport/io_context.hpp"

namespace troupe::mmio {

class PollTimer {
 public:
  static constexpr std::chrono::microseconds min_delay{50};
  static constexpr std::chrono::microseconds max_delay{10'000};

  /// Calls `look` from `io`, from the first `reset_backoff` on.
  PollTimer(asio::io_context& io, std::function<void()> look);
  PollTimer(const PollTimer&) = delete;
  PollTimer& operator=(const PollTimer&) = delete;
  ~PollTimer();

  /// Leaves the timer alone: a waiter that spins does its own polling.
  void note_traffic() { ++traffic_; }
  /// Starts again from the shortest delay.
  void reset_backoff();
  void before_sleep() {
    if (traffic_ != traffic_at_hurry_) reset_backoff();
  }

 private:
  struct Timer;

  void schedule(std::chrono::microseconds delay);
  void fire();

  std::function<void()> look_;
  std::shared_ptr<Timer> timer_;
  std::chrono::microseconds delay_ = max_delay;
  std::uint64_t traffic_ = 0;
  std::uint64_t traffic_at_hurry_ = 0;
};

}  // namespace troupe::mmio
