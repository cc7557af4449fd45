// A C++ future of any type, with the way to turn its value into a Python object.
#pragma once

#include <coroutine>
#include <functional>
#include <memory>
#include <troupe/future.hpp>
#include <type_traits>
#include <utility>

#include "interpreter.hpp"

namespace troupe::python {

class Call {
 public:
  virtual ~Call() = default;

  [[nodiscard]] virtual bool wait_for(Seconds limit) const = 0;
  virtual void cancel() = 0;
  /// Runs `callback` on a thread of Troupe's when the call has finished. Once only.
  virtual void notify(std::function<void()> callback) = 0;
  // Each of these uses the call up.
  virtual nb::object get() = 0;
  virtual void detach(std::shared_ptr<void> owner) = 0;
};

/// A coroutine that nobody waits for.
struct Unwatched {
  struct promise_type {  // NOLINT(readability-identifier-naming)
    Unwatched get_return_object() { return {}; }
    std::suspend_never initial_suspend() { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { throw; }
  };
};

template <class T, class Convert>
class TypedCall final : public Call {
 public:
  TypedCall(Future<T> future, Convert convert) : future_(std::move(future)), convert_(std::move(convert)) {}

  [[nodiscard]] bool wait_for(Seconds limit) const override { return future_.wait_for(limit); }
  void cancel() override { future_.cancel(); }
  void notify(std::function<void()> callback) override { run_after(future_, std::move(callback)); }
  void detach(std::shared_ptr<void> owner) override { future_.detach(std::move(owner)); }

  nb::object get() override {
    if constexpr (std::is_void_v<T>) {
      future_.get();
      return nb::none();
    } else {
      return nb::cast(convert_(future_.get()), nb::rv_policy::move);
    }
  }

 private:
  // Unlike `then`, this leaves the future as it is, so a thread that waits for it needs no other thread.
  static Unwatched run_after(Future<T>& future, std::function<void()> callback) {
    struct Finished : std::suspend_always {
      bool await_suspend(std::coroutine_handle<> rest) { return future->await_suspend(rest); }
      Future<T>* future;
    };
    co_await Finished{{}, &future};
    callback();
  }

  Future<T> future_;
  Convert convert_;
};

/// `convert` may hold no Python object, since the call may be destroyed without the GIL.
template <class T, class Convert = std::identity>
std::unique_ptr<Call> call_of(Future<T> future, Convert convert = {}) {
  return std::make_unique<TypedCall<T, Convert>>(std::move(future), std::move(convert));
}

}  // namespace troupe::python
