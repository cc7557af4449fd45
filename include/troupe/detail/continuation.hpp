// Adapts typed continuations and coroutines to untyped tasks. Not for direct use.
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

/// What a continuation's result comes to: itself or, if it is a future, that future's value.
template <class Result>
struct Unwrapped {
  using Type = Result;
};
template <class T>
struct Unwrapped<Future<T>> {
  using Type = T;
};

template <class T, class Next>
concept TakesValue =
    (std::is_void_v<T> && std::invocable<Next&>) || (!std::is_void_v<T> && std::invocable<Next&, T>);

template <class T, class Next>
auto invoke_continuation(Next& next, Future<T> finished) {
  if constexpr (!TakesValue<T, Next>) {
    return next(std::move(finished));
  } else if constexpr (std::is_void_v<T>) {
    finished.get();
    return next();
  } else {
    return next(finished.get());
  }
}

template <class T, class Next>
using ContinuationResult = decltype(invoke_continuation(std::declval<Next&>(), std::declval<Future<T>>()));

template <class T, class Next>
using ContinuationValue = typename Unwrapped<ContinuationResult<T, Next>>::Type;

template <class T>
Value move_out(Task& finished) {
  [[maybe_unused]] void* const value = take(finished);
  if constexpr (std::is_void_v<T>) {
    return nullptr;
  } else {
    return std::make_shared<T>(std::move(*static_cast<T*>(value)));
  }
}

template <class T, class Next>
auto continuation(Next next) {
  // Shared, because std::function copies and a continuation may be move-only.
  return [shared = std::make_shared<Next>(std::move(next))](TaskPtr source) -> Outcome {
    using Result = ContinuationResult<T, Next>;
    auto finished = Access::wrap<Future<T>>(std::move(source));
    if constexpr (!std::is_same_v<Result, ContinuationValue<T, Next>>) {
      Result later = invoke_continuation(*shared, std::move(finished));
      return {nullptr, Access::unwrap(later), move_out<ContinuationValue<T, Next>>};
    } else if constexpr (std::is_void_v<Result>) {
      invoke_continuation(*shared, std::move(finished));
      return {};
    } else {
      return {std::make_shared<Result>(invoke_continuation(*shared, std::move(finished)))};
    }
  };
}

template <class T>
using AllValues = std::conditional_t<std::is_void_v<T>, void, std::vector<T>>;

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

template <class T>
class PromiseBase {
 public:
  Future<T> get_return_object() { return Access::wrap<Future<T>>(task_); }
  std::suspend_never initial_suspend() noexcept { return {}; }
  void follow_task(TaskPtr awaited) { follow(*task_, std::move(awaited)); }
  void unhandled_exception() { error_ = std::current_exception(); }

  // The frame goes first, so that the coroutine's arguments are destroyed before `get` returns.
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
  void keep(Value value) { value_ = std::move(value); }

 private:
  TaskPtr task_ = make_promise();
  Value value_;
  std::exception_ptr error_;
};

template <class T>
struct CoroutinePromise : PromiseBase<T> {
  void return_value(T value) { this->keep(std::make_shared<T>(std::move(value))); }
};

template <>
struct CoroutinePromise<void> : PromiseBase<void> {
  void return_void() {}
};

}  // namespace detail
}  // namespace troupe
