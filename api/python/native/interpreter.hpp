// Helpers for blocking safely inside Python: releasing the GIL, taking it on Troupe's threads, and letting
// Ctrl-C interrupt a wait.
#pragma once

#include <nanobind/nanobind.h>

#include <functional>
#include <future>
#include <thread>
#include <troupe/options.hpp>
#include <utility>

namespace troupe::python {

namespace nb = nanobind;

/// How often a blocked call checks for pending signals.
inline constexpr Seconds signal_interval{0.05};

/// Releases the GIL for its lifetime.
class WithoutGil {
 public:
  WithoutGil() : state_(PyEval_SaveThread()) {}
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil();

 private:
  PyThreadState* state_;
};

/// Runs `body` with the GIL held, from any thread. Does nothing once the interpreter has begun to exit.
void with_gil(const std::function<void()>& body);

/// Called when Python exits, after which taking the GIL is unsafe. Makes later calls of `with_gil` do
/// nothing, and waits up to about 2 s for those under way.
void begin_exit();

/// Runs Python's signal handlers, and throws what they raise.
void check_signals();

/// Runs a blocking function, such as one that waits for a job's other processes to start, on a new thread,
/// and waits for its result. Ctrl-C ends the wait, but the thread continues. So `call` must own everything
/// that it uses, and hold no Python object.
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
