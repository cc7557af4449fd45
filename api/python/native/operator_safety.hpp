// Keeps user-defined operators from deadlocking. Such an operator is Python code that runs on the thread that
// holds a communicator's event loop, so that thread may wait for the GIL. Two rules follow:
// - No thread may wait for a loop while it holds the GIL. Explicit waits always release it. But destroying
//   the last handle on a communicator, which may be a future or a window, waits for the loop too.
// - The operator's own thread may not wait for a loop at all. The garbage collector can destroy a handle
//   there, whatever the operator does.
//
// Releasing the GIL at every destruction would slow small calls, so it is done only while an operator is in
// use.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <utility>

#include "interpreter.hpp"

namespace troupe::python {

/// Marks an operator as in use, from before its call starts until after it ends. Create it with the GIL held,
/// so that a thread which holds the GIL can trust a false `is_operator_in_use`.
class OperatorInUse {
 public:
  OperatorInUse() { ++count; }
  OperatorInUse(const OperatorInUse&) = delete;
  OperatorInUse& operator=(const OperatorInUse&) = delete;
  ~OperatorInUse() { --count; }

  static inline std::atomic<int> count = 0;
};

/// Marks this thread as running an operator.
class InsideOperator {
 public:
  InsideOperator();
  InsideOperator(const InsideOperator&) = delete;
  InsideOperator& operator=(const InsideOperator&) = delete;
  ~InsideOperator();

 private:
  bool was_inside_;
};

inline bool is_operator_in_use() { return OperatorInUse::count > 0; }
bool is_inside_operator();
/// Call it before a wait that the program asked for.
void throw_if_inside_operator();

/// Runs `body`, which may wait for a loop, and releases the GIL meanwhile if an operator could need it.
template <class Body>
auto without_gil_if_operator_in_use(Body body) {
  std::optional<WithoutGil> released;
  if (is_operator_in_use()) released.emplace();
  return body();
}

/// Destroys `handle` by the rules above. Any thread may call it, with or without the GIL.
void destroy_handle(std::shared_ptr<void> handle);

/// Takes over a C++ object that keeps a communicator alive, to destroy it by the rules above.
template <class T>
std::shared_ptr<T> share_handle(T handle) {
  return {new T(std::move(handle)), [](T* unused) { destroy_handle(std::shared_ptr<T>(unused)); }};
}

}  // namespace troupe::python
