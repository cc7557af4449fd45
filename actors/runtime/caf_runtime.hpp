// The adapter to CAF (the C++ Actor Framework), which supplies the actors' mailboxes, lifetimes, monitors and
// delayed messages. Only caf_runtime.cpp includes CAF's headers. The actors run on the event loop (loop.hpp),
// which one thread at a time "holds", that is, has the right to run.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <troupe/options.hpp>

#include "actors/runtime/actor.hpp"

namespace troupe {

/// A closure that passes one message to its actor's handler (see Loop::bind_message). It must not throw.
using BoundMessage = std::function<void()>;

/// Sets the loop's one timer to call `callback` at the time `due`. It replaces any earlier setting.
using SetTimer =
    std::function<void(std::chrono::steady_clock::time_point due, std::function<void()> callback)>;

/// A CAF actor system that has no threads. The Loop owns one, and calls `deliver` to run the actors.
class CafRuntime {
 public:
  explicit CafRuntime(const SetTimer& set_timer);
  ~CafRuntime();

  /// Makes CAF the actor's owner, and returns a handle. The actor lives at least as long as any of its
  /// handles. Safe on any thread.
  std::shared_ptr<void> adopt(std::unique_ptr<Actor> actor);
  /// Returns another handle to an adopted actor. Safe on any thread.
  static std::shared_ptr<void> retain(Actor& actor);
  /// Queues a message in the actor's mailbox. Safe on any thread.
  static void send(Actor& actor, BoundMessage message);

  // The rest are only for the thread that holds the loop.
  static void send_later(Actor& actor, BoundMessage message, Seconds delay);
  /// Delivers `message` to `watcher` once, when `watched` has quit.
  static void monitor(Actor& watcher, Actor& watched, BoundMessage message);
  /// Stops the actor after the messages that were already sent to it.
  static void quit(Actor& actor);

  [[nodiscard]] bool has_mail() const { return has_mail_.load(std::memory_order_relaxed); }
  /// Gives one turn to each actor that has mail, in which it handles up to 256 messages. Mail may be left
  /// afterwards, so call this until `has_mail` is false.
  void deliver();

 private:
  struct System;

  /// Lets the loop skip the scheduler's lock when no actor has mail. It is written under that lock.
  std::atomic<bool> has_mail_ = false;
  std::unique_ptr<System> system_;
};

}  // namespace troupe
