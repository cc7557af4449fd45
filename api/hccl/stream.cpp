#include "stream.hpp"

#include <condition_variable>
#include <csignal>
#include <deque>
#include <utility>

namespace troupe::hccl {

std::thread start_thread(WorkItem body) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const auto restore = [](const sigset_t* mask) { pthread_sigmask(SIG_SETMASK, mask, nullptr); };
  const std::unique_ptr<sigset_t, decltype(restore)> restoring(&before, restore);
  return std::thread(std::move(body));
}

struct Stream::Queue {
  struct Task {
    WorkItem item;
    WorkItem if_skipped;
  };

  void work() {
    std::unique_lock lock(mutex);
    for (;; ++finished, changed.notify_all()) {
      changed.wait(lock, [&] { return abandoned || !tasks.empty(); });
      if (tasks.empty()) return;
      Task task = std::move(tasks.front());
      tasks.pop_front();
      const WorkItem& chosen = stopped ? task.if_skipped : task.item;
      lock.unlock();
      std::exception_ptr thrown;
      if (chosen) keep_first_error(thrown, chosen);
      // The task may hold the last reference to the stream, whose destructor takes the lock.
      task = {};
      lock.lock();
      if (!failure) failure = thrown;
      if (thrown && stop_on_failure) stopped = true;
    }
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::deque<Task> tasks;
  std::uint64_t pushed = 0;
  std::uint64_t finished = 0;
  std::exception_ptr failure;
  bool stop_on_failure = false;
  bool stopped = false;
  bool abandoned = false;
};

// The thread is detached, because a work item may hold the last reference to its own stream.
Stream::Stream() : queue_(std::make_shared<Queue>()), device_(current_device()) {
  start_thread([queue = queue_] { queue->work(); }).detach();
}

Stream::~Stream() {
  const std::scoped_lock lock(queue_->mutex);
  queue_->abandoned = true;
  queue_->changed.notify_all();
}

void Stream::push(WorkItem item, WorkItem if_skipped) {
  const std::scoped_lock lock(queue_->mutex);
  queue_->tasks.push_back({std::move(item), std::move(if_skipped)});
  ++queue_->pushed;
  queue_->changed.notify_all();
}

void Stream::set_stop_on_failure(bool stop) {
  const std::scoped_lock lock(queue_->mutex);
  queue_->stop_on_failure = stop;
}

std::exception_ptr Stream::failure() const {
  const std::scoped_lock lock(queue_->mutex);
  return queue_->failure;
}

bool Stream::synchronize(std::optional<std::chrono::milliseconds> limit) {
  std::unique_lock lock(queue_->mutex);
  const auto done = [this, goal = queue_->pushed] { return queue_->finished >= goal; };
  if (limit && !queue_->changed.wait_for(lock, *limit, done)) return false;
  queue_->changed.wait(lock, done);
  if (queue_->stopped) std::rethrow_exception(queue_->failure);
  if (queue_->failure) std::rethrow_exception(std::exchange(queue_->failure, nullptr));
  return true;
}

std::shared_ptr<Stream> find_stream(aclrtStream stream) {
  return stream == nullptr ? nullptr : handles<Stream>().find(as_number(stream), "stream");
}

void run_on(const std::shared_ptr<Stream>& stream, WorkItem item, WorkItem if_skipped) {
  stream ? stream->push(std::move(item), std::move(if_skipped)) : item();
}

}  // namespace troupe::hccl
