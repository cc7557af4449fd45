#include "stream.hpp"

#include <condition_variable>
#include <csignal>
#include <deque>
#include <utility>

namespace troupe::hccl {

std::thread start_thread(Job body) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const auto restore = [](const sigset_t* mask) { pthread_sigmask(SIG_SETMASK, mask, nullptr); };
  const std::unique_ptr<sigset_t, decltype(restore)> restoring(&before, restore);
  return std::thread(std::move(body));
}

struct Stream::Queue {
  void work() {
    std::unique_lock lock(mutex);
    for (;; ++finished, changed.notify_all()) {
      changed.wait(lock, [&] { return abandoned || !jobs.empty(); });
      if (jobs.empty()) return;
      Job job = std::move(jobs.front());
      jobs.pop_front();
      lock.unlock();
      std::exception_ptr thrown;
      keep_first(thrown, std::exchange(job, nullptr));
      lock.lock();
      if (!failure) failure = thrown;
    }
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::deque<Job> jobs;
  std::uint64_t pushed = 0;
  std::uint64_t finished = 0;
  std::exception_ptr failure;
  bool abandoned = false;
};

// Detached, because a job may hold the last reference to its own stream.
Stream::Stream() : queue_(std::make_shared<Queue>()), device_(current_device()) {
  start_thread([queue = queue_] { queue->work(); }).detach();
}

Stream::~Stream() {
  const std::scoped_lock lock(queue_->mutex);
  queue_->abandoned = true;
  queue_->changed.notify_all();
}

void Stream::push(Job job) {
  const std::scoped_lock lock(queue_->mutex);
  queue_->jobs.push_back(std::move(job));
  ++queue_->pushed;
  queue_->changed.notify_all();
}

bool Stream::synchronize(std::optional<std::chrono::milliseconds> limit) {
  std::unique_lock lock(queue_->mutex);
  const auto done = [this, goal = queue_->pushed] { return queue_->finished >= goal; };
  if (limit && !queue_->changed.wait_for(lock, *limit, done)) return false;
  queue_->changed.wait(lock, done);
  if (queue_->failure) std::rethrow_exception(std::exchange(queue_->failure, nullptr));
  return true;
}

std::shared_ptr<Stream> find_stream(aclrtStream stream) {
  return stream == nullptr ? nullptr : handles<Stream>().find(as_number(stream), "stream");
}

void run_on(const std::shared_ptr<Stream>& stream, Job job) { stream ? stream->push(std::move(job)) : job(); }

}  // namespace troupe::hccl
