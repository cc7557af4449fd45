// The templates behind `Future::then`, `when_all` and coroutines that return a future. Programs do not use
// them directly.
//
// A "continuation" is the function given to `then`. A "task" (task.hpp) is the untyped state of one
// asynchronous call, which a future points to. These templates adapt typed continuations to untyped tasks.
#pragma once

#include <concepts>
#include <coroutine>
#include <exception>
#include <memory>
#include <troupe/detail/task.hpp>
#include <type_traits>
#include <utility>
#include <vector>

namespace troupe {

template <class T>
class Future;

namespace detail {

/// Maps `Future<T>` to `T`, and any other type to itself. A continuation that returns a future thereby gives
/// a plain future, and not a future of a future.
template <class Result>
struct Unwrapped {
  using Type = Result;
};
template <class T>
struct Unwrapped<Future<T>> {
  using Type = T;
};

/// Whether a continuation takes the call's value (or nothing, for void), as opposed to the finished future.
template <class T, class Function>
concept TakesValue =
    (std::is_void_v<T> && std::invocable<Function&>) || (!std::is_void_v<T> && std::invocable<Function&, T>);

/// Calls a continuation with the argument that it takes. If it takes the value and the call failed, `get`
/// throws, so the continuation is skipped.
template <class T, class Function>
auto invoke_continuation(Function& function, Future<T> finished) {
  if constexpr (!TakesValue<T, Function>) {
    return function(std::move(finished));
  } else if constexpr (std::is_void_v<T>) {
    finished.get();
    return function();
  } else {
    return function(finished.get());
  }
}

/// The type that a continuation returns.
template <class T, class Function>
using ContinuationResult =
    decltype(invoke_continuation(std::declval<Function&>(), std::declval<Future<T>>()));

/// The value type of the future that `then` returns.
template <class T, class Function>
using ContinuationValue = typename Unwrapped<ContinuationResult<T, Function>>::Type;

/// Moves the `T` out of a finished task, or throws the task's error.
template <class T>
Value move_out(Task& finished) {
  [[maybe_unused]] void* const value = take(finished);
  if constexpr (std::is_void_v<T>) {
    return nullptr;
  } else {
    return std::make_shared<T>(std::move(*static_cast<T*>(value)));
  }
}

/// Wraps a typed continuation as the untyped function that `chain` runs.
template <class T, class Function>
auto continuation(Function function) {
  // The function is held by a shared pointer, because std::function needs to copy and a continuation may be
  // move-only.
  return [shared = std::make_shared<Function>(std::move(function))](TaskPtr source) -> Outcome {
    using Result = ContinuationResult<T, Function>;
    auto finished = Access::wrap<Future<T>>(std::move(source));
    if constexpr (!std::is_same_v<Result, ContinuationValue<T, Function>>) {
      Result pending = invoke_continuation(*shared, std::move(finished));
      return {nullptr, Access::unwrap(pending), move_out<ContinuationValue<T, Function>>};
    } else if constexpr (std::is_void_v<Result>) {
      invoke_continuation(*shared, std::move(finished));
      return {};
    } else {
      return {std::make_shared<Result>(invoke_continuation(*shared, std::move(finished)))};
    }
  };
}

/// The value type of `when_all` over a vector of `Future<T>`.
template <class T>
using AllValues = std::conditional_t<std::is_void_v<T>, void, std::vector<T>>;

/// Builds the value of `when_all` from its finished tasks.
template <class T>
Value collect([[maybe_unused]] std::vector<TaskPtr>& tasks) {
  if constexpr (std::is_void_v<T>) {
    return nullptr;
  } else {
    auto values = std::make_shared<std::vector<T>>();
    for (const TaskPtr& task : tasks) values->push_back(std::move(*static_cast<T*>(take(*task))));
    return values;
  }
}

/// The coroutine promise of a function that returns `Future<T>`. It keeps the coroutine's result or
/// exception, and passes that to the future's task when the coroutine ends.
template <class T>
class PromiseBase {
 public:
  Future<T> get_return_object() { return Access::wrap<Future<T>>(task_); }
  std::suspend_never initial_suspend() noexcept { return {}; }
  /// Called at each `co_await` of a future, so that dropping the coroutine's future also cancels the awaited
  /// call, if that call can be cancelled.
  void follow_task(TaskPtr awaited) { follow(*task_, std::move(awaited)); }
  void unhandled_exception() { error_ = std::current_exception(); }

  /// Destroys the coroutine's frame before it finishes the task, so that the coroutine's arguments are gone
  /// by the time that `get` returns.
  struct Finish : std::suspend_always {
    void await_suspend(std::coroutine_handle<> frame) const noexcept {
      PromiseBase outcome = std::move(*promise);
      frame.destroy();
      fulfil(*outcome.task_, std::move(outcome.value_), std::move(outcome.error_));
    }
    PromiseBase* promise;
  };
  Finish final_suspend() noexcept { return {{}, this}; }

 protected:
  void set_value(Value value) { value_ = std::move(value); }

 private:
  TaskPtr task_ = make_promise();
  Value value_;
  std::exception_ptr error_;
};

/// Adds the `co_return` handler, which C++ names differently for a value and for void.
template <class T>
struct CoroutinePromise : PromiseBase<T> {
  void return_value(T value) { this->set_value(std::make_shared<T>(std::move(value))); }
};

template <>
struct CoroutinePromise<void> : PromiseBase<void> {
  void return_void() {}
};

}  // namespace detail
}  // namespace troupe
