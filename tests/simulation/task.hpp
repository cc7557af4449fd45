// Coroutine support, which lets a simulated program be written as sequential code, like a real one.
#pragma once

#include <coroutine>
#include <exception>
#include <utility>

#include "transport/sim/simulator.hpp"

namespace troupe::sim {

/// A coroutine that starts when it is awaited, and returns true if it succeeded. The Task object owns the
/// coroutine, so destroying a suspended one abandons its work, as killing a process would.
class [[nodiscard]] Task {
 public:
  struct promise_type {  // NOLINT(readability-identifier-naming): the language's name
    struct Return : std::suspend_always {
      std::coroutine_handle<> await_suspend(std::coroutine_handle<promise_type> self) noexcept {
        return self.promise().caller;
      }
    };

    Task get_return_object() { return Task(std::coroutine_handle<promise_type>::from_promise(*this)); }
    std::suspend_always initial_suspend() { return {}; }
    Return final_suspend() noexcept { return {}; }
    void return_value(bool result) { ok = result; }
    [[noreturn]] void unhandled_exception() { std::terminate(); }

    std::coroutine_handle<> caller = std::noop_coroutine();
    bool ok = false;
  };

  Task(Task&& other) noexcept : self_(std::exchange(other.self_, nullptr)) {}
  ~Task() {
    if (self_) self_.destroy();
  }

  /// Starts the outermost task, which nothing awaits.
  void start() const { self_.resume(); }

  [[nodiscard]] bool await_ready() const { return false; }
  std::coroutine_handle<> await_suspend(std::coroutine_handle<> caller) {
    self_.promise().caller = caller;
    return self_;
  }
  bool await_resume() { return self_.promise().ok; }

 private:
  explicit Task(std::coroutine_handle<promise_type> self) : self_(self) {}

  std::coroutine_handle<promise_type> self_;
};

/// `co_await Sleep(process, time)` suspends a task for that much simulated time.
struct Sleep : std::suspend_always {
  Sleep(Process& sleeper, Seconds time) : process(sleeper), duration(time) {}
  void await_suspend(std::coroutine_handle<> self) const { process.after(duration, self); }

  Process& process;
  Seconds duration;
};

}  // namespace troupe::sim
