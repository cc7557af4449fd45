// The adapter to CAF, which supplies mailboxes, lifetimes, monitors and delays. It has no thread of its own.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <troupe/options.hpp>

#include "actors/runtime/actor.hpp"

namespace troupe {

/// A message bound to its handler. It never throws.
using BoundMessage = std::function<void()>;

/// Has `callback` called on the loop at that time, in place of whatever the timer was set for.
using SetTimer = std::function<void(std::chrono::steady_clock::time_point due, std::function<void()> callback)>;

class CafRuntime {
 public:
  explicit CafRuntime(const SetTimer& set_timer);
  ~CafRuntime();

  // From any thread.
  std::shared_ptr<void> adopt(std::unique_ptr<Actor> actor);
  static std::shared_ptr<void> retain(Actor& actor);
  static void send(Actor& actor, BoundMessage message);

  // On the loop.
  static void send_later(Actor& actor, BoundMessage message, Seconds delay);
  /// `watcher` gets the letter when `watched` has quit.
  static void monitor(Actor& watcher, Actor& watched, BoundMessage message);
  /// Takes effect after the letters already sent.
  static void quit(Actor& actor);

  [[nodiscard]] bool has_mail() const { return has_mail_.load(std::memory_order_relaxed); }
  /// Resumes each actor that has mail, once.
  void deliver();

 private:
  struct System;

  /// Only a hint: it is written under the lock of the queue that it describes.
  std::atomic<bool> has_mail_ = false;
  std::unique_ptr<System> system_;
};

}  // namespace troupe
