// The threads that run the continuations of all the process's communicators. Their number follows the number
// of continuations that run or block at the same time, and not the number of communicators.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>

namespace troupe::detail {

/// Starts threads on demand, so that a job which blocks never holds up another. A thread ends when it has
/// been idle for a while. Any thread may call the pool.
class WorkerPool {
 public:
  /// The process's pool. A forked child gets a new one.
  static WorkerPool& instance();

  /// `job` must not throw.
  void post(std::function<void()> job);
  /// Tries again to find a thread for the waiting jobs, in case none could be started when they were posted.
  void retry();
  /// Ends the threads that are idle now, and each busy one as soon as it runs out of jobs.
  void release_threads();

 private:
  /// Makes sure that a thread will take the first waiting job. Call it with `mutex_` held.
  void wake_or_start_worker();
  void run_worker(std::uint64_t releases_seen);

  std::mutex mutex_;
  std::condition_variable posted_;
  std::deque<std::function<void()>> jobs_;
  /// Threads that are free to take a job, including those that are still starting.
  int idle_ = 0;
  /// Counts the calls of `release_threads`.
  std::uint64_t releases_ = 0;
};

}  // namespace troupe::detail
