#include "interpreter.hpp"

#include <unistd.h>

#include <atomic>
#include <chrono>

namespace troupe::python {
namespace {

// Both are sequentially consistent, so either a caller of `with_gil` sees `exiting`, or `begin_exit` sees
// that caller.
std::atomic<bool> exiting = false;
std::atomic<int> gil_callers = 0;

}  // namespace

WithoutGil::~WithoutGil() {
  try {
    PyEval_RestoreThread(state_);
  } catch (...) {
    // Before 3.14, an exiting Python ends a daemon thread here by unwinding its stack. Leaving a destructor
    // that way would abort the process, so block for ever instead.
    for (;;) ::pause();
  }
}

void with_gil(const std::function<void()>& body) {
  ++gil_callers;
  if (!exiting) {
    const nb::gil_scoped_acquire held;
    body();
  }
  --gil_callers;
}

void begin_exit() {
  using namespace std::chrono_literals;
  exiting = true;
  const WithoutGil released;
  // The wait is bounded, because a callback may be stuck, and a forked child's count includes its parent's
  // threads.
  for (int waits = 0; gil_callers > 0 && waits < 2000; ++waits) std::this_thread::sleep_for(1ms);
}

void check_signals() {
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

}  // namespace troupe::python
