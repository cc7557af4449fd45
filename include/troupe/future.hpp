#pragma once

#include <coroutine>
#include <memory>
#include <troupe/detail/continuation.hpp>
#include <troupe/detail/task.hpp>
#include <troupe/error.hpp>
#include <troupe/options.hpp>
#include <type_traits>
#include <utility>
#include <vector>

namespace troupe {

/// The result of a call that is under way. `get`, `then`, `detach` and `co_await` each use the future up.
/// A coroutine may return one.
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

  /// Waits for an unfinished call, but cancels a receive that has not matched. While an exception unwinds it
  /// aborts the communicator instead of waiting. An error that nobody read fails the communicator's next
  /// call.
  ~Future() {
    if (task_) detail::drop(*task_);
  }

  /// False once the future is used up or moved from.
  [[nodiscard]] bool valid() const { return task_ != nullptr; }

  /// Waits, and gives the result or throws.
  T get() {
    const detail::TaskPtr task = detail::Access::unwrap(*this);
    [[maybe_unused]] void* value = detail::take(*task);
    if constexpr (!std::is_void_v<T>) return std::move(*static_cast<T*>(value));
  }

  /// True if the call finished, well or badly, within `limit`. The call goes on either way.
  [[nodiscard]] bool wait_for(Seconds limit) const {
    if (!task_) detail::throw_empty_future();
    return detail::wait_for(*task_, limit);
  }

  /// True if `get` would not wait.
  [[nodiscard]] bool ready() const { return wait_for(Seconds::zero()); }

  /// Withdraws a receive or a wait that has not matched, and does not wait. `get` then throws `cancelled`, or
  /// gives the result if the call had matched first. Other calls go on.
  void cancel() {
    if (!task_) detail::throw_empty_future();
    detail::cancel(*task_);
  }

  /// Runs `next` on a thread of the communicator's when the call has finished. If `next` takes the value (or
  /// nothing, for void), an error skips it and passes on; if it takes a Future<T>, it runs either way.
  /// A future that it returns is waited for.
  template <class Next>
  auto then(Next next) -> Future<detail::ContinuationValue<T, Next>> {
    return detail::Access::wrap<Future<detail::ContinuationValue<T, Next>>>(
        detail::chain(detail::Access::unwrap(*this), detail::continuation<T>(std::move(next))));
  }

  /// Lets the call go on unwatched. `owner` keeps its buffers alive, and is destroyed when it has finished.
  template <class Owner>
  void detach(Owner owner) {
    const detail::TaskPtr task = detail::Access::unwrap(*this);
    detail::on_finish(*task,
                      [task, kept = std::make_shared<Owner>(std::move(owner))] { detail::drop(*task); });
  }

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
  explicit Future(detail::TaskPtr task) : task_(std::move(task)) {}

  detail::TaskPtr task_;
};

/// Finishes when all have, with their values in order or with the error of the first that failed.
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

/// The same for futures of any types; their values are discarded.
template <class... Ts>
Future<void> when_all(Future<Ts>... futures) {
  if (!(futures.valid() && ...)) detail::throw_empty_future();
  return detail::Access::wrap<Future<void>>(
      detail::combine({detail::Access::unwrap(futures)...}, detail::collect<void>));
}

}  // namespace troupe
