// The lock that lets one thread at a time run an event loop (driver.hpp). It never makes a thread wait.
//
// Most programs make all their calls on one thread, so this is a biased lock. A thread that has taken it many
// times in a row "reserves" it: it leaves the lock held, and then only sets and clears a flag of its own,
// with no atomic read-modify-write. Another thread ends a reservation with a system call
// (platform/os/asymmetric_fence.hpp). tests/models/loop_lock.pml is a Promela model of that.
#pragma once

#include <atomic>
#include <mutex>

#include "platform/os/asymmetric_fence.hpp"

namespace troupe {

class LoopLock {
 public:
  /// The requests that a thread can leave for the holder, before it sleeps until the lock is released.
  enum Request : unsigned { wanted = 2, watched = 4 };

  bool try_acquire() {
    if (owner_.load(std::memory_order_relaxed) != this_thread_id() ||
        owner_is_inside_.load(std::memory_order_relaxed) ||
        word_.load(std::memory_order_relaxed) != (held | reserved)) [[unlikely]]
      return try_acquire_unreserved();
    owner_is_inside_.store(true, std::memory_order_relaxed);
    light_fence();
    return word_.load(std::memory_order_relaxed) == (held | reserved) || leave_contested();
  }

  /// Returns true if a thread has left a request, and must be woken.
  [[nodiscard]] bool release() {
    if (!is_reserved_) [[unlikely]]
      return release_unreserved();
    owner_is_inside_.store(false, std::memory_order_release);
    light_fence();
    return word_.load(std::memory_order_relaxed) != (held | reserved) && release_contested();
  }

  /// Returns true if the next `release` will report the request. Otherwise the lock may be free, and the
  /// caller should try again to take it.
  bool request(Request request) {
    const unsigned before = word_.fetch_or(request);
    return (before & held) != 0 && (before & (reserved | contested)) != reserved;
  }
  [[nodiscard]] bool is_wanted() const { return (word_.load() & wanted) != 0; }

  /// Keeps the calling thread from reserving the lock. Call it before any `try_acquire`.
  void exclude_this_thread() { excluded_.store(this_thread_id(), std::memory_order_relaxed); }

 private:
  static constexpr unsigned held = 1;
  static constexpr unsigned reserved = 8;
  /// Another thread has tried to end the reservation.
  static constexpr unsigned contested = 16;

  [[gnu::noinline]] bool try_acquire_unreserved();
  [[gnu::noinline]] bool release_unreserved();
  /// The owner has set its flag, and then found the word changed. Returns true if it holds the lock.
  [[gnu::noinline]] bool leave_contested();
  [[gnu::noinline]] bool release_contested();
  bool try_reserve();
  bool contest();
  /// Of the owner and a contesting thread, the one that ends the reservation then holds the lock.
  bool end_reservation();

  std::atomic<unsigned> word_ = 0;
  /// The first thread to reserve the lock, and the only one that ever may. A former owner that was delayed
  /// could otherwise overwrite a new one's flag.
  std::atomic<const void*> owner_ = nullptr;
  std::atomic<bool> owner_is_inside_ = false;
  std::atomic<const void*> excluded_ = nullptr;
  /// Held throughout `contest`, so that what it has learnt cannot be about an earlier reservation.
  std::mutex contest_mutex_;

  // Only the holder uses these.
  bool is_reserved_ = false;
  const void* last_holder_ = nullptr;
  unsigned streak_ = 0;
};

}  // namespace troupe
