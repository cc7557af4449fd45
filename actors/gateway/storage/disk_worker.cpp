#include "actors/gateway/storage/disk_worker.hpp"

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>

#include "platform/os/system.hpp"

namespace troupe::gateway {
namespace {

class DiskThread final : public DiskWorker {
 public:
  explicit DiskThread(std::function<void()> wake)
      : wake_(std::move(wake)), thread_(start_thread("troupe-disk", [this] { run(); })) {}
  DiskThread(const DiskThread&) = delete;
  DiskThread& operator=(const DiskThread&) = delete;

  ~DiskThread() override {
    {
      const std::scoped_lock lock(mutex_);
      stopping_ = true;
    }
    changed_.notify_all();
    thread_.join();
  }

  void post(std::function<void()> work, Done done) override {
    {
      const std::scoped_lock lock(mutex_);
      jobs_.push_back({std::move(work), std::move(done), nullptr});
    }
    changed_.notify_all();
  }

  bool poll() override {
    const std::size_t count = finished_.load(std::memory_order_relaxed);
    for (std::size_t i = 0; i < count; ++i) {
      std::unique_lock lock(mutex_);
      const Job job = std::move(jobs_.front());
      jobs_.pop_front();
      finished_.fetch_sub(1, std::memory_order_relaxed);
      lock.unlock();
      job.done(job.thrown);
    }
    return count > 0;
  }

  void wait() override {
    {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [this] { return !has_work(); });
    }
    poll();
  }

 private:
  struct Job {
    std::function<void()> work;
    Done done;
    std::exception_ptr thrown;
  };

  [[nodiscard]] bool has_work() const { return finished_.load(std::memory_order_relaxed) < jobs_.size(); }

  void run() {
    for (std::unique_lock lock(mutex_);;) {
      changed_.wait(lock, [this] { return stopping_ || has_work(); });
      if (stopping_) return;
      // The reference stays valid without the lock, because a deque does not move items when its ends change.
      Job& job = jobs_[finished_.load(std::memory_order_relaxed)];
      lock.unlock();
      try {
        job.work();
      } catch (...) {
        job.thrown = std::current_exception();
      }
      lock.lock();
      finished_.fetch_add(1, std::memory_order_relaxed);
      lock.unlock();
      changed_.notify_all();
      wake_();
      lock.lock();
    }
  }

  std::function<void()> wake_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Job> jobs_;
  /// The number of finished jobs at the front of `jobs_`. It changes under the mutex, and `poll` reads it
  /// without the mutex as a hint.
  std::atomic<std::size_t> finished_ = 0;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace

std::unique_ptr<DiskWorker> DiskWorker::start(std::function<void()> wake) {
  return std::make_unique<DiskThread>(std::move(wake));
}

}  // namespace troupe::gateway
