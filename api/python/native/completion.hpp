// Lets any number of listeners learn that a call has finished. A C++ future takes only one callback.
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <utility>

namespace troupe::python {

/// Any thread may use it. Listeners run on the thread that calls `arrive` last, perhaps without the GIL.
class Completion {
 public:
  using Listener = std::function<void()>;

  /// It completes when `arrive` has been called this many times.
  explicit Completion(int arrivals) : arrivals_(arrivals) {}

  void arrive() {
    std::unique_lock lock(mutex_);
    if (--arrivals_ > 0) return;
    const std::list<Entry> entries = std::exchange(entries_, {});
    lock.unlock();
    for (const Entry& entry : entries) entry.listener();
  }

  /// Runs `listener` on completion, or now if that has passed. If there is an `owner`, the listener may be
  /// forgotten once the owner is gone, so a call that is watched again and again does not collect listeners.
  void listen(Listener listener, const std::shared_ptr<void>& owner = nullptr) {
    std::unique_lock lock(mutex_);
    if (arrivals_ > 0) {
      entries_.remove_if([](const Entry& entry) { return entry.has_owner && entry.owner.expired(); });
      entries_.push_back({std::move(listener), owner, owner != nullptr});
      return;
    }
    lock.unlock();
    listener();
  }

 private:
  struct Entry {
    Listener listener;
    std::weak_ptr<void> owner;
    bool has_owner;
  };

  std::mutex mutex_;
  int arrivals_;
  std::list<Entry> entries_;
};

}  // namespace troupe::python
