// The threads that run continuations: the functions given to `Future::then`, and resumed coroutines. The
// program's code may block, so it must never run on the event loop, which moves the communicator's data.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>

namespace troupe::detail {

/// Runs callbacks one at a time, in the order in which they were posted. A callback that waits for a future
/// lets the next one begin on another thread, since that future may depend on a later callback. Threads start
/// on demand, and end when they have been idle for a while.
///
/// Each communicator has one queue. Any thread may post to it.
class ContinuationQueue : public std::enable_shared_from_this<ContinuationQueue> {
 public:
  /// Returns the process-wide queue, for futures that belong to no communicator.
  static const std::shared_ptr<ContinuationQueue>& shared();

  void post(std::function<void()> callback);

  /// Says that the queue's owner is gone. Callbacks still run, but threads end as soon as they are idle.
  void retire();

  /// Put a `Pause` on the stack around a blocking wait. If this thread is running a callback, the queue may
  /// start its next callback while the pause lasts. On any other thread, it does nothing.
  class Pause {
   public:
    Pause();
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;
    ~Pause();

   private:
    /// The queue whose callback this thread is running, or null.
    ContinuationQueue* paused_;
  };

 private:
  /// Finds a thread for the next callback, unless one is running unpaused. Call it with `mutex_` held.
  void wake_or_start_worker();
  void run_worker();

  std::mutex mutex_;
  std::condition_variable posted_;
  std::deque<std::function<void()>> queue_;
  /// Threads that are running a callback and are not paused.
  int running_ = 0;
  /// Threads that are free to take a callback.
  int idle_ = 0;
  bool retired_ = false;
};

}  // namespace troupe::detail
