// The task: the untyped state of one asynchronous call, which a `Future<T>` points to. This header has the
// interface that every kind of task implements, and the library's own functions on tasks.
//
// A "continuation" is a function given to `Future::then`. A future is "dropped" if it is destroyed unread.
#pragma once

#include <functional>
#include <memory>
#include <troupe/detail/task.hpp>

#include "api/futures/continuation_queue.hpp"
#include "api/futures/fork_guard.hpp"

namespace troupe::detail {

class Member;

/// The base of a communicator's `Operation`, of the calls of the message broker's clients, and of the tasks
/// that `then`, `when_all`, `when_any` and coroutines derive from other tasks. A task finishes once, with a
/// value or an error.
class Task {
 public:
  Task() = default;
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;
  virtual ~Task() = default;

  /// Waits for up to `limit`, and returns true if the task has finished.
  virtual bool wait(Seconds limit) = 0;
  /// Like a `wait` of no time, but a task of a communicator must not run its event loop.
  virtual bool has_finished() { return wait(Seconds::zero()); }
  /// Has `callback` run when the task has finished, on a thread of a `ContinuationQueue`. A task takes only
  /// one callback. Continuations are run this way.
  virtual void on_finish(std::function<void()> callback) = 0;
  /// Says that nobody wants the result, so the task should cancel itself if that is safe. `unwinding` means
  /// that an exception is destroying the future. The task must then end soon, even if it has to abort its
  /// communicator, because the other ranks may never do their part.
  virtual void abandon(bool unwinding) = 0;
  /// Withdraws the task's `cancellable` sends. `Future::cancel` does that, but dropping a future does not.
  virtual void withdraw() {}
  /// Returns the task that this one is waiting for, as `a.then(f)` waits for `a`, or null. Such chains can be
  /// long enough for recursion to overflow the stack. So `wait` and `abandon` cover this task alone, and
  /// their callers follow `source` in a loop.
  [[nodiscard]] virtual TaskPtr source() const { return nullptr; }

  /// Throws the finished task's error, or returns a pointer to its value, which the task owns.
  virtual void* take() = 0;
  /// Called instead of `take` when a finished task's future is dropped. Passes any error to the communicator,
  /// whose next call reports it.
  virtual void discard() = 0;

  /// Returns the implementation of the communicator whose threads run this task's continuations. Null if the
  /// task has no communicator, or if that has been destroyed.
  [[nodiscard]] virtual std::shared_ptr<Member> member() const = 0;

  /// Detects use from a forked child, where the task would never finish.
  const ForkGuard fork_guard;
  /// True if the task was finished from the start, so that `get` can skip the wait.
  bool finished_at_creation = false;
  /// True if the task is an `Operation`, the commonest kind, which `get` handles without virtual calls.
  bool is_operation = false;
};

/// Like the public `make_promise`, for a task whose callback runs on `member`'s threads. `member` may be
/// null.
TaskPtr make_promise(const std::shared_ptr<Member>& member);

/// Returns a task that has already failed. If nobody reads the error, it is passed to `member`, which may be
/// null.
TaskPtr make_failed(const std::shared_ptr<Member>& member, std::exception_ptr error);

/// Abandons a task, and the whole chain of its sources.
void abandon(Task& task, bool unwinding);

/// The same for `Task::withdraw`.
void withdraw(Task& task);

/// Returns true if this thread is running the `f` of some `b = a.then(f)`, and `b` has been dropped. A long
/// continuation, such as that of `grow`, polls this in order to stop early.
bool continuation_abandoned();

/// Returns true if this thread is running a continuation.
bool in_continuation();

/// Waits with no time limit. Suppose that `b = a.then(f)`, that `f` blocks here on a receive, and that the
/// program then drops `b`. The destructor of `b` waits for `f`, and could wait for ever. So dropping `b` also
/// abandons the `task` that `f` is waiting for.
void wait_until_finished(Task& task);

}  // namespace troupe::detail
