// The tasks behind `then` and coroutines. They are finished by other tasks, and not by an actor.
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <utility>

#include "api/communicator/member.hpp"
#include "api/futures/task.hpp"
#include "platform/os/system.hpp"

namespace troupe::detail {
namespace {

std::shared_ptr<ContinuationQueue> continuations_of(const std::shared_ptr<Member>& member) {
  return member ? member->continuations() : ContinuationQueue::shared();
}

// The task of a continuation or a coroutine, which finishes when `fulfil` is called. Until then, `source_` is
// the task that it is waiting for, if any.
class Promise final : public Task {
 public:
  explicit Promise(const std::shared_ptr<Member>& member, TaskPtr source = nullptr)
      : member_(member), continuations_(continuations_of(member)), source_(std::move(source)) {}

  /// Records the task that the running continuation is blocked on, or null when it has stopped waiting, so
  /// that `abandon` can pass on to that task.
  void set_awaited(Task* task) {
    const std::scoped_lock lock(abandon_mutex_);
    awaited_ = task;
    if (task != nullptr && abandoned_) detail::abandon(*task, unwinding_);
  }

  /// Sets the source to a future that a coroutine awaits, or that a continuation returned. A coroutine
  /// belongs to the communicator of the first future that it awaits.
  void follow(TaskPtr awaited) {
    const TaskPtr task = awaited;
    const std::shared_ptr<Member> owner = task->member();
    {
      const std::scoped_lock lock(mutex_);
      source_.swap(awaited);
      if (member_.expired()) member_ = owner;
    }
    const std::scoped_lock lock(abandon_mutex_);
    if (abandoned_) detail::abandon(*task, unwinding_);
  }

  TaskPtr take_source() {
    const std::scoped_lock lock(mutex_);
    return std::move(source_);
  }

  void fulfil(Value value, std::exception_ptr error) {
    take_source();
    const std::scoped_lock lock(mutex_);
    value_ = std::move(value);
    error_ = std::move(error);
    finished_ = true;
    fulfilled_.notify_all();
    if (callback_) continuations_->post(std::exchange(callback_, nullptr));
  }

  bool wait(Seconds limit) override {
    const auto deadline = deadline_after(limit);
    const ContinuationQueue::Pause pause(limit > Seconds::zero() && !wait(Seconds::zero()));
    std::unique_lock lock(mutex_);
    return fulfilled_.wait_until(lock, deadline, [&] { return finished_; });
  }

  void on_finish(std::function<void()> callback) override {
    std::unique_lock lock(mutex_);
    if (!finished_) {
      callback_ = std::move(callback);
      return;
    }
    const std::shared_ptr<ContinuationQueue> continuations = continuations_;
    lock.unlock();
    continuations->post(std::move(callback));
  }

  void abandon(bool unwinding) override {
    const std::scoped_lock lock(abandon_mutex_);
    abandoned_ = true;
    unwinding_ = unwinding_ || unwinding;
    if (awaited_ != nullptr) detail::abandon(*awaited_, unwinding);
  }

  [[nodiscard]] bool abandoned() {
    const std::scoped_lock lock(abandon_mutex_);
    return abandoned_;
  }

  void* take() override {
    if (error_) std::rethrow_exception(error_);
    return value_.get();
  }

  void discard() override {
    if (!error_) return;
    if (const auto owner = member()) {
      owner->store_unread_error(error_);
    } else {
      log(LogLevel::warn, std::string("nobody read this error: ") + as_error(error_).what());
    }
  }

  [[nodiscard]] std::shared_ptr<Member> member() const override {
    const std::scoped_lock lock(mutex_);
    return member_.lock();
  }

  [[nodiscard]] TaskPtr source() const override {
    const std::scoped_lock lock(mutex_);
    return source_;
  }

 private:
  std::weak_ptr<Member> member_;
  std::shared_ptr<ContinuationQueue> continuations_;
  mutable std::mutex mutex_;
  std::condition_variable fulfilled_;
  TaskPtr source_;
  bool finished_ = false;
  Value value_;
  std::exception_ptr error_;
  std::function<void()> callback_;

  /// Held while `awaited_` is being abandoned, so that the continuation cannot destroy that task meanwhile.
  std::mutex abandon_mutex_;
  Task* awaited_ = nullptr;
  bool abandoned_ = false;
  bool unwinding_ = false;
};

// The promise whose continuation this thread is running.
[[gnu::tls_model("initial-exec")]] thread_local Promise* running_promise = nullptr;
[[maybe_unused]] const int reset_promise_in_child =
    pthread_atfork(nullptr, nullptr, [] { running_promise = nullptr; });

// Runs a continuation, and fulfils `promise` with its result. If the continuation returns a future, its
// captures stay alive until that future has finished, since they may own that call's buffers. They are always
// destroyed before `promise` is fulfilled.
void run_continuation(const std::shared_ptr<Promise>& promise, std::function<Outcome(TaskPtr)> run) {
  Outcome outcome;
  std::exception_ptr error;
  running_promise = promise.get();
  try {
    outcome = run(promise->take_source());
  } catch (...) {
    error = std::current_exception();
  }
  running_promise = nullptr;
  if (!outcome.pending) {
    run = nullptr;
    promise->fulfil(std::move(outcome.value), std::move(error));
    return;
  }
  promise->follow(outcome.pending);
  auto finish_later = [move_out = outcome.move_out, keep_alive = std::move(run)](const TaskPtr& pending) {
    return Outcome{move_out(*pending)};
  };
  outcome.pending->on_finish([promise, finish_later = std::move(finish_later)]() mutable {
    run_continuation(promise, std::move(finish_later));
  });
}

}  // namespace

TaskPtr chain(const TaskPtr& source, std::function<Outcome(TaskPtr)> body) {
  auto promise = std::make_shared<Promise>(source->member(), source);
  on_finish(*source,
            [promise, run = std::move(body)]() mutable { run_continuation(promise, std::move(run)); });
  return promise;
}

TaskPtr make_promise() { return make_promise(nullptr); }
TaskPtr make_promise(const std::shared_ptr<Member>& member) { return std::make_shared<Promise>(member); }

TaskPtr make_failed(const std::shared_ptr<Member>& member, std::exception_ptr error) {
  auto promise = std::make_shared<Promise>(member);
  promise->fulfil(nullptr, std::move(error));
  return promise;
}

bool in_continuation() { return running_promise != nullptr; }
bool continuation_abandoned() { return running_promise != nullptr && running_promise->abandoned(); }

void wait_until_finished(Task& task) {
  if (running_promise == nullptr) [[likely]] {
    wait_for(task, never);
    return;
  }
  const std::unique_ptr<Promise, void (*)(Promise*)> waiter(
      running_promise, [](Promise* promise) { promise->set_awaited(nullptr); });
  waiter->set_awaited(&task);
  wait_for(task, never);
}

void follow(Task& promise, TaskPtr awaited) { static_cast<Promise&>(promise).follow(std::move(awaited)); }

void fulfil(Task& promise, Value value, std::exception_ptr error) noexcept {
  static_cast<Promise&>(promise).fulfil(std::move(value), std::move(error));
}

}  // namespace troupe::detail
