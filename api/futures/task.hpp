// What a future holds: an operation, or something derived from other tasks.
#pragma once

#include <functional>
#include <memory>
#include <troupe/detail/task.hpp>

#include "api/futures/continuation_queue.hpp"
#include "api/futures/fork_guard.hpp"

namespace troupe::detail {

class Member;

class Task {
 public:
  Task() = default;
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;
  virtual ~Task() = default;

  /// True if it has finished.
  virtual bool wait(Seconds limit) = 0;
  virtual void on_finish(std::function<void()> callback) = 0;
  /// Nobody wants the result: hurry to an end where that is safe or, if `unwinding`, at any price.
  virtual void abandon(bool unwinding) = 0;
  /// The task that this one is waiting for, if that is all it does. Chains of these can be very long, so they
  /// are walked in loops: `wait` and `abandon` are about this task alone.
  [[nodiscard]] virtual TaskPtr source() const { return nullptr; }

  // Once it has finished.
  virtual void* take() = 0;
  /// Passes an error that will never be read on to the communicator.
  virtual void discard() = 0;

  /// Whose continuation threads serve it. Null if it has no communicator, or that is gone.
  [[nodiscard]] virtual std::shared_ptr<Member> member() const = 0;

  const ForkGuard fork_guard;
  /// It never had to wait.
  bool finished_at_creation = false;
};

/// A task that has failed already. If nobody reads its error, that goes back to `member`.
TaskPtr make_failed(const std::shared_ptr<Member>& member, std::exception_ptr error);

/// Abandons a task, and all that it is waiting for.
void abandon(Task& task, bool unwinding);

/// Inside a continuation: whether its future has been dropped.
bool continuation_abandoned();

/// Waits to the end. Inside a continuation, abandoning that continuation's future abandons `task` too.
void wait_until_finished(Task& task);

}  // namespace troupe::detail
