#include "interpreter.hpp"

#include <unistd.h>

#include <atomic>
#include <chrono>

namespace troupe::python {
namespace {

// Both are sequentially consistent: either a visitor sees `exiting`, or `begin_exit` sees the visitor.
std::atomic<bool> exiting = false;
std::atomic<int> visitors = 0;

}  // namespace

WithoutGil::~WithoutGil() {
  try {
    PyEval_RestoreThread(state_);
  } catch (...) {
    // An exiting Python before 3.14 unwinds its daemon threads from here, which would abort the process.
    for (;;) ::pause();
  }
}

void with_gil(const std::function<void()>& body) {
  ++visitors;
  if (!exiting) {
    const nb::gil_scoped_acquire held;
    body();
  }
  --visitors;
}

void begin_exit() {
  using namespace std::chrono_literals;
  exiting = true;
  const WithoutGil released;
  // Bounded, since a callback may be stuck, and a forked child counts visitors that it does not have.
  for (int waits = 0; visitors > 0 && waits < 2000; ++waits) std::this_thread::sleep_for(1ms);
}

void check_signals() {
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

}  // namespace troupe::python
