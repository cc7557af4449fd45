// A reference count that one thread changes without atomic read-modify-writes, like Linux's percpu_ref.
#pragma once

#include <atomic>
#include <cstdint>
#include <thread>

#include "platform/os/asymmetric_fence.hpp"

namespace troupe::detail {

/// Only the "owner", the first thread to try, can take references, and any thread can drop them. Nobody
/// learns that the count is zero until `close` has been called.
class BiasedCount {
 public:
  /// Returns false, and takes no reference, on another thread or after `close`.
  bool try_retain() {
    if (owner_.load(std::memory_order_relaxed) == nullptr) [[unlikely]]
      claim_ownership();
    return add_as_owner(1);
  }

  /// Returns true if the count is closed, and this was the last reference.
  [[nodiscard]] bool release() {
    return !add_as_owner(-1) && shared_.fetch_sub(1, std::memory_order_acq_rel) == 1;
  }

  /// Call this once. Returns true if there are no references.
  [[nodiscard]] bool close() {
    const void* const owner = owner_.exchange(this);
    if (owner != nullptr && owner != this_thread_id()) heavy_fence();
    while (owner_is_inside_.load(std::memory_order_acquire)) std::this_thread::yield();
    const std::int64_t change = owners_count_.load(std::memory_order_acquire) - while_open;
    return shared_.fetch_add(change, std::memory_order_acq_rel) + change == 0;
  }

 private:
  /// Keeps `shared_` above zero until the owner's count has been added to it.
  static constexpr std::int64_t while_open = INT64_MAX / 2;

  void claim_ownership() {
    const void* nobody = nullptr;
    if (has_asymmetric_fences()) owner_.compare_exchange_strong(nobody, this_thread_id());
  }

  bool add_as_owner(int change) {
    if (owner_.load(std::memory_order_relaxed) != this_thread_id()) return false;
    owner_is_inside_.store(true, std::memory_order_relaxed);
    light_fence();
    const bool is_open = owner_.load(std::memory_order_relaxed) == this_thread_id();
    if (is_open)
      owners_count_.store(owners_count_.load(std::memory_order_relaxed) + change, std::memory_order_release);
    owner_is_inside_.store(false, std::memory_order_release);
    return is_open;
  }

  /// Null at first. Once closed it is `this`, which is no thread's id.
  std::atomic<const void*> owner_ = nullptr;
  std::atomic<bool> owner_is_inside_ = false;
  std::atomic<std::int64_t> owners_count_ = 0;
  std::atomic<std::int64_t> shared_ = while_open;
};

}  // namespace troupe::detail
