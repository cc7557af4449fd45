#include "api/futures/continuation_queue.hpp"

#include <pthread.h>

#include <utility>

#include "platform/os/log.hpp"
#include "platform/os/system.hpp"

namespace troupe::detail {
namespace {

[[gnu::tls_model("initial-exec")]] thread_local ContinuationQueue* current = nullptr;

// Never destroyed: its threads may run during exit.
struct SharedQueue {
  /// Keeps what a forked child inherits within a leak checker's reach.
  const SharedQueue* parents = nullptr;
  std::shared_ptr<ContinuationQueue> own = std::make_shared<ContinuationQueue>();
};

const SharedQueue* shared_queue = new SharedQueue;

// A forked child has none of the threads that its parent's queue counts on.
[[maybe_unused]] const int reset_queue_in_child = pthread_atfork(nullptr, nullptr, [] {
  shared_queue = new SharedQueue{.parents = shared_queue};
  current = nullptr;
});

}  // namespace

const std::shared_ptr<ContinuationQueue>& ContinuationQueue::shared() { return shared_queue->own; }

void ContinuationQueue::post(std::function<void()> callback) {
  const std::scoped_lock lock(mutex_);
  queue_.push_back(std::move(callback));
  find_worker();
}

void ContinuationQueue::retire() {
  const std::scoped_lock lock(mutex_);
  retired_ = true;
  posted_.notify_all();
}

void ContinuationQueue::find_worker() {
  if (running_ > 0 || queue_.empty()) return;
  if (idle_ > 0) {
    posted_.notify_one();
    return;
  }
  try {
    // Detached, since a callback may destroy the communicator that owns this.
    start_thread("troupe-then", [self = shared_from_this()] { self->work(); }).detach();
    ++idle_;
  } catch (const std::system_error& error) {
    // The next post, or the next callback to end, takes the queue up again.
    warn_once(std::string("continuations are delayed, since no thread can be started: ") + error.what());
  }
}

void ContinuationQueue::work() {
  constexpr std::chrono::seconds keep_alive{2};
  current = this;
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

ContinuationQueue::Pause::Pause() : paused_(current) {
  if (paused_ == nullptr) return;
  current = nullptr;
  const std::scoped_lock lock(paused_->mutex_);
  --paused_->running_;
  paused_->find_worker();
}

ContinuationQueue::Pause::~Pause() {
  if (paused_ == nullptr) return;
  current = paused_;
  const std::scoped_lock lock(paused_->mutex_);
  ++paused_->running_;
}

}  // namespace troupe::detail
