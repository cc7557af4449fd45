// The library's functions behind `Future<T>`. A future is a typed handle on a task, which is the untyped
// state of one asynchronous call. Programs do not use these functions directly.
//
// A "continuation" is the function given to `Future::then`. Continuations may block, so they run on
// "continuation threads", which the library keeps apart from the threads that move data.
#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <troupe/detail/export.hpp>
#include <troupe/options.hpp>
#include <vector>

namespace troupe::detail {

class Task;
using TaskPtr = std::shared_ptr<Task>;
/// A task's result, with its type erased.
using Value = std::shared_ptr<void>;

/// Throws `invalid_argument`, for a future that was already consumed or moved from.
[[noreturn]] TROUPE_API void throw_empty_future();

/// Returns true if the task finishes within `limit`.
TROUPE_API bool wait_for(Task& task, Seconds limit);

/// Returns true if the task has finished. Unlike `wait_for`, it does not run a communicator's event loop.
TROUPE_API bool has_finished(Task& task);

/// Waits for the task, and then throws its error or returns a pointer to its value, which the task owns.
TROUPE_API void* take(Task& task);

/// Cancels the task if that is safe, as it is for a receive whose message has not come. Does not wait.
TROUPE_API void cancel(Task& task);

/// Does the work of a future's destructor: cancels the task if that is safe, and waits for it to finish.
/// While an exception unwinds the stack, an unfinished task that cannot be cancelled aborts its communicator.
/// If the task failed, its error is kept, and fails the communicator's next call.
TROUPE_API void drop(Task& task) noexcept;

/// Runs `callback` on a continuation thread when the task has finished. A task takes only one callback.
TROUPE_API void on_finish(Task& task, std::function<void()> callback);

/// What a continuation returned. For a plain result, only `value` is set (null for void). If the continuation
/// returned a future, `pending` is that future's task, and `move_out` extracts the result from it once it has
/// finished.
struct Outcome {
  Value value{};
  TaskPtr pending{};
  Value (*move_out)(Task&) = nullptr;
};

/// Implements `then`. Returns a task that runs `body` on a continuation thread when `source` has finished,
/// and finishes with the outcome.
TROUPE_API TaskPtr chain(const TaskPtr& source, std::function<Outcome(TaskPtr)> body);

/// Implements `when_all`. Returns a task that finishes when all `sources` have. Reading it throws the error
/// of the first source that failed, or else calls `collect` to build the value.
TROUPE_API TaskPtr combine(std::vector<TaskPtr> sources, std::function<Value(std::vector<TaskPtr>&)> collect);

/// Implements `when_any`. Returns a task that finishes when one of `sources` has. Null sources are skipped.
/// Reading it calls `collect` with the index of a finished source, to build a value that takes them all over.
TROUPE_API TaskPtr race(std::vector<TaskPtr> sources, Value (*collect)(std::size_t, std::vector<TaskPtr>&));

/// Returns the task of a coroutine, which finishes when `fulfil` is called on it.
TROUPE_API TaskPtr make_promise();
/// Records that the coroutine whose task is `promise` now waits for `awaited`. Dropping the coroutine's
/// future then cancels `awaited` too, if that is safe.
TROUPE_API void follow(Task& promise, TaskPtr awaited);
/// Finishes a task from `make_promise` with a value or, if `error` is set, with that error.
TROUPE_API void fulfil(Task& promise, Value value, std::exception_ptr error) noexcept;

/// Gives the library and `when_all` access to a future's private task.
struct Access {
  template <class Future>
  static Future wrap(TaskPtr task) {
    return Future(std::move(task));
  }

  /// Takes the task, and leaves the future empty.
  template <class Future>
  static TaskPtr unwrap(Future& future) {
    if (!future.task_) throw_empty_future();
    return std::move(future.task_);
  }
};

}  // namespace troupe::detail
