// A type-erased C++ future, so that one Python class, troupe.Future, can hold the result of any call. `nb` is
// nanobind, the binding library.
#pragma once

#include <coroutine>
#include <functional>
#include <memory>
#include <troupe/future.hpp>
#include <type_traits>
#include <utility>

#include "interpreter.hpp"
#include "operator_safety.hpp"

namespace troupe::python {

/// The interface to a `troupe::Future<T>` of any `T`. `PyFuture`, which implements troupe.Future, owns one,
/// and calls `get` with the GIL held.
class AnyFuture {
 public:
  virtual ~AnyFuture() = default;

  [[nodiscard]] virtual bool wait_for(Seconds limit) const = 0;
  virtual void cancel() = 0;
  /// Runs `callback` on one of Troupe's threads when the call has finished. May be called only once, and not
  /// with `detach`.
  virtual void notify(std::function<void()> callback) = 0;
  // Only one of these two may be called, once. `get` returns the call's value as a Python object, or throws
  // its error. `detach` lets the call continue in the background, and keeps `owner` alive until the call
  // ends.
  virtual nb::object get() = 0;
  virtual void detach(std::shared_ptr<void> owner) = 0;
};

/// The return type of a coroutine that nobody waits for.
struct DetachedCoroutine {
  struct promise_type {  // NOLINT(readability-identifier-naming)
    DetachedCoroutine get_return_object() { return {}; }
    std::suspend_never initial_suspend() { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { throw; }
  };
};

/// Implements `AnyFuture` for one `T`. `Convert` maps a `T` to a value that nanobind can cast to Python.
template <class T, class Convert>
class TypedFuture final : public AnyFuture {
 public:
  TypedFuture(Future<T> future, Convert convert) : future_(std::move(future)), convert_(std::move(convert)) {}

  [[nodiscard]] bool wait_for(Seconds limit) const override { return future_.wait_for(limit); }
  void cancel() override { future_.cancel(); }
  void notify(std::function<void()> callback) override { run_after(future_, std::move(callback)); }
  void detach(std::shared_ptr<void> owner) override { future_.detach(std::move(owner)); }

  nb::object get() override {
    // Reading the future destroys it, and it may be the last handle on its communicator.
    const auto read = [this] { return future_.get(); };
    if constexpr (std::is_void_v<T>) {
      without_gil_if_operator_in_use(read);
      return nb::none();
    } else {
      return nb::cast(convert_(without_gil_if_operator_in_use(read)), nb::rv_policy::move);
    }
  }

 private:
  // Runs `callback` when `future` has finished, and leaves the future unread. `Finished` forwards only the
  // suspending half of `co_await`, and not `await_resume`, which would take the value.
  //
  // `Future::then` would consume the future and return a second one. `wait_for` would then have to wait on
  // that second future, which finishes only after a background thread has run the callback.
  static DetachedCoroutine run_after(Future<T>& future, std::function<void()> callback) {
    struct Finished : std::suspend_always {
      bool await_suspend(std::coroutine_handle<> coroutine) { return future->await_suspend(coroutine); }
      Future<T>* future;
    };
    co_await Finished{{}, &future};
    callback();
  }

  Future<T> future_;
  Convert convert_;
};

/// Wraps `future`. `convert` must not hold a Python object, because the result may be destroyed without the
/// GIL.
template <class T, class Convert = std::identity>
std::unique_ptr<AnyFuture> erase_type(Future<T> future, Convert convert = {}) {
  return std::make_unique<TypedFuture<T, Convert>>(std::move(future), std::move(convert));
}

}  // namespace troupe::python
