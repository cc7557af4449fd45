// Runs callbacks in the order in which they were posted, off the loop. They run one at a time, except that
// one which waits for a future lets the next begin.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>

namespace troupe::detail {

class ContinuationQueue : public std::enable_shared_from_this<ContinuationQueue> {
 public:
  /// For tasks that belong to no communicator.
  static const std::shared_ptr<ContinuationQueue>& shared();

  void post(std::function<void()> callback);

  /// Its owner has gone, so threads end as soon as they are idle.
  void retire();

  /// While one of these lives, the calling thread gives up its turn, if it is running a callback.
  class Pause {
   public:
    Pause();
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;
    ~Pause();

   private:
    ContinuationQueue* paused_;
  };

 private:
  void find_worker();
  void work();

  std::mutex mutex_;
  std::condition_variable posted_;
  std::deque<std::function<void()>> queue_;
  int running_ = 0;
  int idle_ = 0;
  bool retired_ = false;
};

}  // namespace troupe::detail
