// The part of a call that threads share: the event loop finishes the call, while other threads wait for it or
// attach a callback to it.
#pragma once

#include <atomic>

namespace troupe {

/// A set of flags in one word. A thread that sets `has_sleeper` or `has_callback` and the loop that sets
/// `finished` each use a read-modify-write, so whichever comes second sees the other's flag.
class CallState {
 public:
  static constexpr unsigned finished = 1;
  static constexpr unsigned has_callback = 2;
  /// A thread has slept, or is about to sleep, until the call finishes.
  static constexpr unsigned has_sleeper = 4;
  /// The call only waits for a peer to act, as a receive does until its message comes.
  static constexpr unsigned unmatched = 8;
  /// A thread has waited for the call for longer than a quick exchange takes.
  static constexpr unsigned long_wait = 16;

  [[nodiscard]] bool is_finished() const { return has(finished); }
  [[nodiscard]] bool has(unsigned flags) const {
    return (flags_.load(std::memory_order_acquire) & flags) == flags;
  }
  // These return the flags as they were before.
  unsigned set(unsigned flags) { return flags_.fetch_or(flags, std::memory_order_acq_rel); }
  unsigned clear(unsigned flags) { return flags_.fetch_and(~flags, std::memory_order_acq_rel); }

  /// Replaces all flags, while no other thread knows the call.
  void assign(unsigned flags) { flags_.store(flags, std::memory_order_relaxed); }

  /// Sets `finished` and returns true, unless there is a callback. Also sets `flags` to the earlier flags.
  bool finish_if_no_callback(unsigned& flags) {
    flags = flags_.load(std::memory_order_acquire);
    while ((flags & has_callback) == 0) {
      if (flags_.compare_exchange_weak(flags, finished, std::memory_order_acq_rel, std::memory_order_acquire))
        return true;
    }
    return false;
  }

 private:
  std::atomic<unsigned> flags_ = 0;
};

}  // namespace troupe
