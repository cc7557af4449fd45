// Decides which calls wait for the ones after them, so that their frames share a write to a socket. A write
// costs several microseconds however small it is, which is far more than the rest of a small call.
//
// A "burst" is a run of calls that a program makes back to back, without waiting for any. It begins with a
// call that writes at once, so a lone call is never delayed. The following ones are "held" in their actor's
// mailbox until the program waits, or the burst has gone on for too long.
//
// If the program computes after a burst instead of waiting, the held calls start only at the progress
// thread's next check. So after that has happened, no calls are held for a long while.
#pragma once

#include <utility>

#include "messages/clock.hpp"

namespace troupe {

/// Only the thread that holds the event loop may call it.
class CallBatcher {
 public:
  /// A call that comes later than this after the one before is not part of its burst.
  static constexpr std::chrono::microseconds max_gap{20};
  /// A burst ends after this long, so that the network works while the program makes further calls.
  static constexpr std::chrono::microseconds max_burst{50};
  /// A held call that starts later than this counts as delayed.
  static constexpr std::chrono::microseconds max_delay{100};
  /// How many writes after a delay begin no burst.
  static constexpr int writes_after_delay = 4096;

  [[nodiscard]] bool in_burst() const { return in_burst_; }

  /// A call has started at once, and has written to a socket.
  void on_write(Clock::time_point now) {
    in_burst_ = writes_to_skip_ == 0;
    if (!in_burst_) --writes_to_skip_;
    first_call_ = last_call_ = now;
  }

  /// Returns whether to hold a call that is made during a burst. If not, the burst has ended.
  bool hold(Clock::time_point now) {
    if (now - last_call_ > max_gap || now - first_call_ > max_burst) {
      end_burst(now);
      return false;
    }
    last_call_ = now;
    return has_held_ = true;
  }

  /// The held calls are about to start.
  void end_burst(Clock::time_point now) {
    in_burst_ = false;
    if (std::exchange(has_held_, false) && now - last_call_ > max_delay) writes_to_skip_ = writes_after_delay;
  }

 private:
  bool in_burst_ = false;
  bool has_held_ = false;
  int writes_to_skip_ = 0;
  Clock::time_point first_call_;
  Clock::time_point last_call_;
};

}  // namespace troupe
