// The order of continuations: the functions given to `Future::then`, and resumed coroutines. The
// program's code may block, so it must never run on the event loop, which moves the communicator's data.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <mutex>

namespace troupe::detail {

/// Runs callbacks one at a time, in the order in which they were posted. A callback that waits for a future
/// lets the next one begin on another thread, since that future may depend on a later callback. The threads
/// come from the process's WorkerPool.
///
/// Each communicator has one queue. Any thread may post to it.
class ContinuationQueue : public std::enable_shared_from_this<ContinuationQueue> {
 public:
  /// Returns the process-wide queue, for futures that belong to no communicator.
  static const std::shared_ptr<ContinuationQueue>& shared();

  void post(std::function<void()> callback);

  /// Says that the queue's owner is gone. Callbacks still run, but leave no idle thread behind.
  void retire();

  /// Put a `Pause` on the stack around a blocking wait. If this thread is running a callback, the queue may
  /// start its next callback while the pause lasts. On any other thread, or unless `blocks`, it does nothing.
  class Pause {
   public:
    explicit Pause(bool blocks);
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;
    ~Pause();

   private:
    [[gnu::noinline]] void begin();
    [[gnu::noinline]] void end();

    /// The queue whose callback this thread is running, or null.
    ContinuationQueue* paused_;
  };

 private:
  /// Finds a thread for the next callback, unless one is running unpaused. Call it with `mutex_` held.
  void request_worker();
  void run_callbacks();

  std::mutex mutex_;
  std::deque<std::function<void()>> queue_;
  /// Threads that are running a callback and are not paused.
  int running_ = 0;
  /// The pool has a job for this queue that no thread has begun yet.
  bool awaits_worker_ = false;
  bool has_used_pool_ = false;
  bool retired_ = false;
};

}  // namespace troupe::detail
