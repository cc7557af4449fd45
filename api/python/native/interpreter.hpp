// Giving up the GIL, and taking it on Troupe's threads.
#pragma once

#include <nanobind/nanobind.h>

#include <functional>
#include <future>
#include <thread>
#include <troupe/options.hpp>
#include <utility>

namespace troupe::python {

namespace nb = nanobind;

/// The longest that a wait goes on without a look at pending signals.
inline constexpr Seconds signal_interval{0.05};

class WithoutGil {
 public:
  WithoutGil() : state_(PyEval_SaveThread()) {}
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil();

 private:
  PyThreadState* state_;
};

/// Runs `body` with the GIL, on any thread. Does nothing once the interpreter has begun to exit.
void with_gil(const std::function<void()>& body);

/// Turns later calls of `with_gil` away, and gives those under way a moment to end.
void begin_exit();

/// Runs Python's signal handlers, and throws what they raise.
void check_signals();

/// Runs a call that blocks and has no future on a thread of its own, so that Ctrl-C can leave it behind.
/// `call` must own all that it uses, and no Python object.
template <class Call>
auto interruptibly(Call call) {
  std::packaged_task<decltype(call())()> task(std::move(call));
  auto outcome = task.get_future();
  std::thread(std::move(task)).detach();
  for (;; check_signals()) {
    const WithoutGil released;
    if (outcome.wait_for(signal_interval) == std::future_status::ready) return outcome.get();
  }
}

}  // namespace troupe::python
