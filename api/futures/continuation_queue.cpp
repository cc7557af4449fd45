#include "api/futures/continuation_queue.hpp"

#include <pthread.h>

#include <utility>

#include "api/futures/per_process.hpp"
#include "api/futures/worker_pool.hpp"
#include "platform/os/log.hpp"
#include "platform/os/system.hpp"

namespace troupe::detail {
namespace {

[[gnu::tls_model("initial-exec")]] thread_local ContinuationQueue* current_queue = nullptr;

struct SharedQueue {
  std::shared_ptr<ContinuationQueue> queue = std::make_shared<ContinuationQueue>();
};

// A child that a callback forks must not pause the parent's queue.
[[maybe_unused]] const int forget_queue_in_child =
    pthread_atfork(nullptr, nullptr, [] { current_queue = nullptr; });

}  // namespace

const std::shared_ptr<ContinuationQueue>& ContinuationQueue::shared() {
  return PerProcess<SharedQueue>::get().queue;
}

void ContinuationQueue::post(std::function<void()> callback) {
  const std::scoped_lock lock(mutex_);
  queue_.push_back(std::move(callback));
  request_worker();
}

void ContinuationQueue::retire() {
  const std::scoped_lock lock(mutex_);
  retired_ = true;
  if (has_used_pool_) WorkerPool::instance().release_threads();
}

void ContinuationQueue::request_worker() {
  if (running_ > 0 || queue_.empty()) return;
  if (awaits_worker_) return WorkerPool::instance().retry();
  // The job owns the queue, because a callback may destroy the communicator that the queue belongs to.
  WorkerPool::instance().post([self = shared_from_this()] { self->run_callbacks(); });
  awaits_worker_ = true;
  has_used_pool_ = true;
}

void ContinuationQueue::run_callbacks() {
  current_queue = this;
  std::unique_lock lock(mutex_);
  awaits_worker_ = false;
  while (running_ == 0 && !queue_.empty()) {
    std::function<void()> callback = std::move(queue_.front());
    queue_.pop_front();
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
  }
  current_queue = nullptr;
  if (retired_) WorkerPool::instance().release_threads();
}

ContinuationQueue::Pause::Pause(bool blocks) : paused_(blocks ? current_queue : nullptr) {
  if (paused_ != nullptr) begin();
}

ContinuationQueue::Pause::~Pause() {
  if (paused_ != nullptr) end();
}

void ContinuationQueue::Pause::begin() {
  current_queue = nullptr;
  const std::scoped_lock lock(paused_->mutex_);
  --paused_->running_;
  paused_->request_worker();
}

void ContinuationQueue::Pause::end() {
  current_queue = paused_;
  const std::scoped_lock lock(paused_->mutex_);
  ++paused_->running_;
}

}  // namespace troupe::detail
