#include "api/futures/worker_pool.hpp"

#include <utility>

#include "api/futures/per_process.hpp"
#include "platform/os/log.hpp"
#include "platform/os/system.hpp"

namespace troupe::detail {

WorkerPool& WorkerPool::instance() { return PerProcess<WorkerPool>::get(); }

void WorkerPool::post(std::function<void()> job) {
  const std::scoped_lock lock(mutex_);
  jobs_.push_back(std::move(job));
  wake_or_start_worker();
}

void WorkerPool::retry() {
  const std::scoped_lock lock(mutex_);
  wake_or_start_worker();
}

void WorkerPool::release_threads() {
  const std::scoped_lock lock(mutex_);
  ++releases_;
  posted_.notify_all();
}

// One idle thread is enough however many jobs wait, because the thread that takes a job finds a thread for
// the next. A burst of short jobs therefore starts few threads.
void WorkerPool::wake_or_start_worker() {
  if (jobs_.empty()) return;
  if (idle_ > 0) {
    posted_.notify_one();
    return;
  }
  try {
    start_thread("troupe-then", [this, releases = releases_] { run_worker(releases); }).detach();
    ++idle_;
  } catch (const std::system_error& error) {
    warn_unless_repeated(std::string("continuations are delayed, since no thread can be started: ") +
                         error.what());
  }
}

void WorkerPool::run_worker(std::uint64_t releases_seen) {
  constexpr std::chrono::seconds keep_alive{2};
  std::unique_lock lock(mutex_);
  const auto has_news = [&] { return !jobs_.empty() || releases_ != releases_seen; };
  while (posted_.wait_for(lock, keep_alive, has_news) && !jobs_.empty()) {
    std::function<void()> job = std::move(jobs_.front());
    jobs_.pop_front();
    --idle_;
    wake_or_start_worker();
    lock.unlock();
    job();
    job = nullptr;
    lock.lock();
    ++idle_;
  }
  --idle_;
}

}  // namespace troupe::detail
