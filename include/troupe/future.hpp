// The future that every asynchronous call returns, and `when_all` and `when_any`, which combine futures.
//
// Most calls are made on a communicator (communicator.hpp), a group of processes that exchange data. Some of
// its calls only wait for a peer to act: `recv`, the probes, and the one-sided `Channel::wait`. Such a call
// has "matched" once the peer's message or signal has come. Until then it can be cancelled.
#pragma once

#include <coroutine>
#include <memory>
#include <span>
#include <troupe/detail/continuation.hpp>
#include <troupe/detail/task.hpp>
#include <troupe/error.hpp>
#include <troupe/options.hpp>
#include <type_traits>
#include <utility>
#include <vector>

namespace troupe {

class FutureRef;

/// The result of a call that is under way. The call makes progress whether or not anyone waits for it.
///
/// A future can be read only once: `get`, `then`, `detach` and `co_await` each consume it. A coroutine may
/// have a future as its return type.
template <class T>
class [[nodiscard]] Future {
 public:
  using promise_type = detail::CoroutinePromise<T>;

  Future() = default;
  Future(Future&&) noexcept = default;
  Future& operator=(Future&& other) noexcept {
    Future replaced(std::move(other));
    task_.swap(replaced.task_);
    return *this;
  }

  /// Waits for an unfinished call, since the call still uses its buffers. Two cases differ:
  /// - A receive or a one-sided wait that has not matched is cancelled.
  /// - While an exception unwinds the stack, the peers may never do their part of any other call. The
  ///   destructor then aborts the communicator, which fails its calls on every rank.
  ///
  /// If the call failed, the communicator's next call fails with that error, so that the error is not lost.
  ~Future() {
    if (task_) detail::drop(*task_);
  }

  /// False once the future has been consumed or moved from.
  [[nodiscard]] bool valid() const { return task_ != nullptr; }

  /// Waits for the call, and returns its result or throws its error.
  T get() {
    const detail::TaskPtr task = detail::Access::unwrap(*this);
    [[maybe_unused]] void* value = detail::take(*task);
    if constexpr (!std::is_void_v<T>) return std::move(*static_cast<T*>(value));
  }

  /// Returns true if the call succeeds or fails within `limit`. Running out of time does not cancel the call.
  [[nodiscard]] bool wait_for(Seconds limit) const {
    if (!task_) detail::throw_empty_future();
    return detail::wait_for(*task_, limit);
  }

  /// True if `get` would not wait.
  [[nodiscard]] bool ready() const { return wait_for(Seconds::zero()); }

  /// Cancels a receive or a one-sided wait that has not matched, and does not block. `get` then throws
  /// `cancelled`, or returns the result if the call had matched first. Collectives are not affected, and nor
  /// are sends, unless they are `CallOptions::cancellable`. One thread may call this while another is in
  /// `wait_for` or `wait_for_any`.
  void cancel() {
    if (!task_) detail::throw_empty_future();
    detail::cancel(*task_);
  }

  /// Runs `function` on one of Troupe's background threads when the call has finished, and returns a future
  /// of its result. If `function` itself returns a `Future<U>`, `then` returns a `Future<U>` too.
  ///
  /// `function` may take the call's value (or nothing, for void). If the call fails, such a function is
  /// skipped, and the returned future fails with the call's error. To handle errors, make `function` take a
  /// `Future<T>` instead: it is then always run, with the finished future.
  template <class Function>
  auto then(Function function) -> Future<detail::ContinuationValue<T, Function>> {
    return detail::Access::wrap<Future<detail::ContinuationValue<T, Function>>>(
        detail::chain(detail::Access::unwrap(*this), detail::continuation<T>(std::move(function))));
  }

  /// Lets the call continue with no future. `owner` is any object that keeps the call's buffers alive. It is
  /// destroyed when the call has finished. An error fails the communicator's next call.
  template <class Owner>
  void detach(Owner owner) {
    const detail::TaskPtr task = detail::Access::unwrap(*this);
    detail::on_finish(
        *task, [task, keep_alive = std::make_shared<Owner>(std::move(owner))] { detail::drop(*task); });
  }

  // These three implement `co_await`. If the coroutine has to wait, it resumes on one of Troupe's background
  // threads.
  [[nodiscard]] bool await_ready() const { return false; }
  template <class Promise>
  bool await_suspend(std::coroutine_handle<Promise> coroutine) {
    if (!task_) detail::throw_empty_future();
    if constexpr (requires { coroutine.promise().follow_task(task_); })
      coroutine.promise().follow_task(task_);
    if (ready()) return false;
    detail::on_finish(*detail::TaskPtr(task_), coroutine);
    return true;
  }
  T await_resume() { return get(); }

 private:
  friend detail::Access;
  friend FutureRef;
  explicit Future(detail::TaskPtr task) : task_(std::move(task)) {}

  detail::TaskPtr task_;
};

/// Refers to a future of any type, for `wait_for_any`. It is valid until the future is consumed or destroyed,
/// even if the future is moved.
class FutureRef {
 public:
  /// Throws if the future is not `valid`.
  template <class T>
  FutureRef(const Future<T>& future) : task_(future.task_.get()) {
    if (task_ == nullptr) detail::throw_empty_future();
  }

  /// Like `Future::ready`, but only looks, and moves no data. Use it to find the future that ended a wait.
  [[nodiscard]] bool has_finished() const { return detail::has_finished(*task_); }

  /// For the library's own use.
  [[nodiscard]] detail::Task& task() const { return *task_; }

 private:
  detail::Task* task_;
};

/// Returns true if one of `futures` succeeds or fails within `limit`, or has already. Unlike `when_any`, it
/// leaves the futures where they are. With a limit of zero, it still moves any data that is ready. Returns
/// false at once if there are no futures.
[[nodiscard]] TROUPE_API bool wait_for_any(std::span<const FutureRef> futures, Seconds limit);

/// Returns a future that finishes when all of `futures` have. It gives their values in order, or the error of
/// the first in the vector that failed.
template <class T>
auto when_all(std::vector<Future<T>> futures) -> Future<detail::AllValues<T>> {
  std::vector<detail::TaskPtr> tasks;
  tasks.reserve(futures.size());
  for (const Future<T>& future : futures) {
    if (!future.valid()) detail::throw_empty_future();
  }
  for (Future<T>& future : futures) tasks.push_back(detail::Access::unwrap(future));
  return detail::Access::wrap<Future<detail::AllValues<T>>>(
      detail::combine(std::move(tasks), detail::collect<T>));
}

/// Like the above, for futures of different types. Their values are discarded.
template <class... Ts>
Future<void> when_all(Future<Ts>... futures) {
  if (!(futures.valid() && ...)) detail::throw_empty_future();
  return detail::Access::wrap<Future<void>>(
      detail::combine({detail::Access::unwrap(futures)...}, detail::collect<void>));
}

/// The result of `when_any`: the futures that it was given, and the position of one that has finished.
template <class T>
struct AnyResult {
  std::size_t index = 0;
  std::vector<Future<T>> futures;
};

/// Returns a future that finishes when one of `futures` has succeeded or failed. It gives all of them back
/// unread, with the lowest index of a finished one. Futures that were already consumed are skipped, so a loop
/// can read the finished future and pass the same vector again. Throws if there is no other.
template <class T>
Future<AnyResult<T>> when_any(std::vector<Future<T>> futures) {
  std::vector<detail::TaskPtr> tasks;
  tasks.reserve(futures.size());
  for (Future<T>& future : futures)
    tasks.push_back(future.valid() ? detail::Access::unwrap(future) : nullptr);
  const auto collect = [](std::size_t index, std::vector<detail::TaskPtr>& all) -> detail::Value {
    auto result = std::make_shared<AnyResult<T>>();
    result->index = index;
    result->futures.reserve(all.size());
    for (const detail::TaskPtr& task : all) result->futures.push_back(detail::Access::wrap<Future<T>>(task));
    return result;
  };
  return detail::Access::wrap<Future<AnyResult<T>>>(detail::race(std::move(tasks), collect));
}

}  // namespace troupe
