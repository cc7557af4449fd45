#include "api/futures/continuation_queue.hpp"

#include <pthread.h>

#include <utility>

#include "platform/os/log.hpp"
#include "platform/os/system.hpp"

namespace troupe::detail {
namespace {

[[gnu::tls_model("initial-exec")]] thread_local ContinuationQueue* current_queue = nullptr;

// The process-wide queue is never destroyed, because its threads may still run during exit.
struct SharedQueue {
  /// In a forked child, points to the parent's abandoned queue, so that a leak checker does not report it.
  const SharedQueue* parent_process = nullptr;
  std::shared_ptr<ContinuationQueue> queue = std::make_shared<ContinuationQueue>();
};

const SharedQueue* shared_queue = new SharedQueue;

// A forked child needs a new queue, because it has none of the threads that the parent's queue has counted.
[[maybe_unused]] const int reset_queue_in_child = pthread_atfork(nullptr, nullptr, [] {
  shared_queue = new SharedQueue{.parent_process = shared_queue};
  current_queue = nullptr;
});

}  // namespace

const std::shared_ptr<ContinuationQueue>& ContinuationQueue::shared() { return shared_queue->queue; }

void ContinuationQueue::post(std::function<void()> callback) {
  const std::scoped_lock lock(mutex_);
  queue_.push_back(std::move(callback));
  wake_or_start_worker();
}

void ContinuationQueue::retire() {
  const std::scoped_lock lock(mutex_);
  retired_ = true;
  posted_.notify_all();
}

void ContinuationQueue::wake_or_start_worker() {
  if (running_ > 0 || queue_.empty()) return;
  if (idle_ > 0) {
    posted_.notify_one();
    return;
  }
  try {
    // The thread is detached, because a callback may destroy the communicator that owns this queue.
    start_thread("troupe-then", [self = shared_from_this()] { self->run_worker(); }).detach();
    ++idle_;
  } catch (const std::system_error& error) {
    // The next `post`, or the next callback to end, tries again.
    warn_unless_repeated(std::string("continuations are delayed, since no thread can be started: ") +
                         error.what());
  }
}

void ContinuationQueue::run_worker() {
  constexpr std::chrono::seconds keep_alive{2};
  current_queue = this;
  std::unique_lock lock(mutex_);
  const auto has_turn = [&] { return running_ == 0 && !queue_.empty(); };
  while (posted_.wait_for(lock, keep_alive, [&] { return has_turn() || retired_; }) && has_turn()) {
    std::function<void()> callback = std::move(queue_.front());
    queue_.pop_front();
    --idle_;
    ++running_;
    lock.unlock();
    try {
      callback();
    } catch (...) {
      log(LogLevel::warn, std::string("a continuation threw: ") + as_error(std::current_exception()).what());
    }
    callback = nullptr;
    lock.lock();
    --running_;
    ++idle_;
  }
  --idle_;
}

ContinuationQueue::Pause::Pause() : paused_(current_queue) {
  if (paused_ == nullptr) return;
  current_queue = nullptr;
  const std::scoped_lock lock(paused_->mutex_);
  --paused_->running_;
  paused_->wake_or_start_worker();
}

ContinuationQueue::Pause::~Pause() {
  if (paused_ == nullptr) return;
  current_queue = paused_;
  const std::scoped_lock lock(paused_->mutex_);
  ++paused_->running_;
}

}  // namespace troupe::detail
