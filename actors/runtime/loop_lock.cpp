#include "actors/runtime/loop_lock.hpp"

#include <utility>

namespace troupe {

bool LoopLock::try_acquire_unreserved() {
  const unsigned before = word_.fetch_or(held, std::memory_order_acquire);
  if ((before & held) == 0) return true;
  return (before & (reserved | contested)) == reserved && contest();
}

bool LoopLock::release_unreserved() {
  // The atomic operations of this many acquisitions cost about as much as ending a reservation does.
  constexpr unsigned min_streak = 256;
  if (std::exchange(last_holder_, this_thread_id()) != this_thread_id()) streak_ = 0;
  if (++streak_ == min_streak) [[unlikely]] {
    streak_ = 0;
    if (try_reserve()) return false;
  }
  return (word_.exchange(0, std::memory_order_release) & (wanted | watched)) != 0;
}

bool LoopLock::try_reserve() {
  const void* const owner = owner_.load(std::memory_order_relaxed);
  const void* const self = this_thread_id();
  if ((owner != nullptr && owner != self) || excluded_.load(std::memory_order_relaxed) == self ||
      !has_asymmetric_fences())
    return false;
  const std::unique_lock lock(contest_mutex_, std::try_to_lock);
  if (!lock) return false;
  owner_.store(self, std::memory_order_relaxed);
  unsigned only_held = held;
  return is_reserved_ = word_.compare_exchange_strong(only_held, held | reserved);
}

// After the fence, either the owner's flag is visible here, or the owner will see the changed word when it
// next sets or clears that flag.
bool LoopLock::contest() {
  const std::scoped_lock lock(contest_mutex_);
  if ((word_.fetch_or(contested) & reserved) == 0) return false;
  heavy_fence();
  return !owner_is_inside_.load(std::memory_order_acquire) && end_reservation();
}

bool LoopLock::end_reservation() {
  if ((word_.fetch_and(~(reserved | contested), std::memory_order_acq_rel) & reserved) == 0) return false;
  is_reserved_ = false;
  return true;
}

bool LoopLock::leave_contested() {
  const bool holds = end_reservation();
  owner_is_inside_.store(false, std::memory_order_relaxed);
  return holds;
}

bool LoopLock::release_contested() { return end_reservation() && release_unreserved(); }

}  // namespace troupe
