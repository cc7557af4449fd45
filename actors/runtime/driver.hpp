// Decides which thread runs the loop: a caller that waits, and otherwise the progress thread.
#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "actors/runtime/loop.hpp"
#include "messages/setup.hpp"

namespace troupe {

/// Any thread may call it, except from inside a handler.
class Driver {
 public:
  Driver(Loop& loop, const RosterEntry& self);
  ~Driver();

  template <class T, class Message>
  void send(T& actor, const Message& message) {
    try_acquire() ? tell_and_release(actor, message) : post(actor, message);
  }

  /// As `send`, for a message that starts a call, which `call_finished` will end.
  template <class T, class Message>
  void start(T& actor, const Message& message) {
    if (try_acquire()) [[likely]] {
      increment(started_);
      tell_and_release(actor, message);
    } else {
      started_by_mailbox_.fetch_add(1, std::memory_order_relaxed);
      post(actor, message);
    }
  }

  /// Runs the loop, or sleeps while another thread does, until `finished` is set or `limit` has passed.
  [[gnu::flatten]] void wait(const std::atomic<bool>& finished, Seconds limit);

  /// Has the progress thread take the loop now, and not at its next look.
  void wake_progress_thread();

  /// On the loop, after the flag that `wait` looks at was set.
  void call_finished() {
    ++finished_;
    if ((ownership_.load() & wanted) != 0) notify_waiters();
  }

 private:
  /// How long a link may be quiet before a waiter starts to yield, and to sleep.
  struct WaitLimits {
    Clock::duration spin;
    Clock::duration awake;
    Clock::duration awake_on_sockets;
  };

  static constexpr unsigned held = 1;
  static constexpr unsigned wanted = 2;

  bool try_acquire() { return (ownership_.fetch_or(held, std::memory_order_acquire) & held) == 0; }
  void release() {
    if ((ownership_.exchange(0, std::memory_order_release) & wanted) != 0) notify_waiters();
  }
  [[gnu::noinline]] void notify_waiters();
  /// False if the wait is over instead. Takes the time that it waited off `limit`.
  [[gnu::noinline]] bool wait_for_loop(const std::atomic<bool>& finished, Seconds& limit);

  template <class T, class Message>
  void tell_and_release(T& actor, const Message& message) {
    loop_.tell(actor, message);
    loop_.dispatch_pending();
    release();
  }
  template <class T, class Message>
  void post(T& actor, const Message& message) {
    Loop::mail(actor, message);
    loop_.wake();
  }

  /// Only the holder of the loop writes such a counter, so it needs no locked instruction.
  static void increment(std::atomic<std::uint64_t>& counter) {
    counter.store(counter.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
  }
  [[nodiscard]] std::uint64_t started() const {
    return started_.load(std::memory_order_relaxed) + started_by_mailbox_.load(std::memory_order_relaxed);
  }

  template <class Done>
  bool spin(const WaitLimits& limits, Seconds limit, Done done);
  template <class Done>
  [[gnu::noinline]] void drive(const WaitLimits& limits, Seconds limit, Done done);
  void run_progress_thread();
  void run_in_background(bool park);
  void await_release();

  Loop& loop_;
  WaitLimits caller_limits_;
  WaitLimits progress_limits_;

  /// `held` is the lock on the loop. A thread sets `wanted`, under the mutex, before it sleeps on
  /// `handover_`.
  std::atomic<unsigned> ownership_ = 0;
  std::mutex mutex_;
  std::condition_variable handover_;

  // Hints for the progress thread, so relaxed.
  std::atomic<std::uint64_t> started_ = 0;
  std::atomic<std::uint64_t> started_by_mailbox_ = 0;
  std::atomic<std::uint64_t> waits_ = 0;
  std::uint64_t finished_ = 0;
  std::atomic<bool> io_due_ = false;

  std::condition_variable progress_wakeup_;
  bool wake_requested_ = false;
  /// Written under the mutex; a wake of the loop follows.
  std::atomic<bool> stopping_ = false;
  std::thread progress_thread_;
};

}  // namespace troupe
