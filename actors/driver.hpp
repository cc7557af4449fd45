// Decides which thread runs the loop: a caller that waits, and otherwise the progress thread.
#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "actors/loop.hpp"
#include "messages/setup.hpp"

namespace troupe {

/// Any thread may call it, except from inside a handler.
class Driver {
 public:
  Driver(Loop& loop, const Participant& self);
  ~Driver();

  template <class T, class Message>
  void send(T& actor, const Message& message) {
    if (try_hold()) [[likely]] {
      loop_.tell(actor, message);
      loop_.settle();
      release();
    } else {
      Loop::mail(actor, message);
      loop_.wake();
    }
  }

  /// Runs the loop, or sleeps while another thread does, until `finished` is set or `limit` has passed.
  void wait(const std::atomic<bool>& finished, Seconds limit);

  /// Has the progress thread take the loop now, and not at its next look.
  void summon();

  void call_started() { started_.fetch_add(1, std::memory_order_relaxed); }
  /// On the loop, after the flag that `wait` looks at was set.
  void call_finished() {
    ++finished_;
    if ((baton_.load() & wanted) != 0) announce();
  }

 private:
  /// How long a link may be quiet before a waiter starts to yield, and to sleep.
  struct Pace {
    Clock::duration spin;
    Clock::duration awake;
    Clock::duration awake_on_sockets;
  };

  static constexpr unsigned held = 1;
  static constexpr unsigned wanted = 2;

  bool try_hold() { return (baton_.fetch_or(held, std::memory_order_acquire) & held) == 0; }
  void release() {
    if ((baton_.exchange(0, std::memory_order_release) & wanted) != 0) announce();
  }
  void announce();

  template <class Done>
  void drive(const Pace& pace, Seconds limit, Done done);
  void make_progress();
  void serve(bool park);
  void await_release();

  Loop& loop_;
  Pace caller_pace_;
  Pace background_pace_;

  /// `held` is the lock on the loop. A thread sets `wanted`, under the mutex, before it sleeps on
  /// `handover_`.
  std::atomic<unsigned> baton_ = 0;
  std::mutex mutex_;
  std::condition_variable handover_;

  // Hints for the progress thread, so relaxed. Only the holder of the loop writes `waits_` and `finished_`.
  std::atomic<std::uint64_t> started_ = 0;
  std::atomic<std::uint64_t> waits_ = 0;
  std::uint64_t finished_ = 0;
  std::atomic<bool> io_due_ = false;

  std::condition_variable alarm_;
  bool summoned_ = false;
  /// Written under the mutex; a wake of the loop follows.
  std::atomic<bool> stopping_ = false;
  std::thread progress_thread_;
};

}  // namespace troupe
