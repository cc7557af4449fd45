// The untyped state behind Future<T>. Not for direct use.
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
using Value = std::shared_ptr<void>;

[[noreturn]] TROUPE_API void throw_empty_future();

TROUPE_API bool wait_for(Task& task, Seconds limit);

/// Waits, then throws the task's error or points at its value.
TROUPE_API void* take(Task& task);

/// Withdraws what the task waits for, where that is safe. It does not wait.
TROUPE_API void cancel(Task& task);

/// Ends a task that nobody will read, and keeps its error for the communicator's next call.
TROUPE_API void drop(Task& task) noexcept;

/// Runs `callback` on a continuation thread once the task has finished. One callback a task.
TROUPE_API void on_finish(Task& task, std::function<void()> callback);

/// What a continuation gave: a value, or a task whose value `move_out` will give when it has finished.
struct Outcome {
  Value value{};
  TaskPtr later{};
  Value (*move_out)(Task&) = nullptr;
};

/// A task that finishes once `source` has, and `body` has run on a continuation thread.
TROUPE_API TaskPtr chain(const TaskPtr& source, std::function<Outcome(TaskPtr)> body);

/// A task that finishes with the last of `sources`. `collect` runs when it is read, unless one failed.
TROUPE_API TaskPtr combine(std::vector<TaskPtr> sources, std::function<Value(std::vector<TaskPtr>&)> collect);

/// A task that finishes when `fulfil` is called on it.
TROUPE_API TaskPtr make_promise();
/// The promise now waits for `awaited`: dropping the one abandons the other.
TROUPE_API void follow(Task& promise, TaskPtr awaited);
TROUPE_API void fulfil(Task& promise, Value value, std::exception_ptr error) noexcept;

/// How the library and the combinators reach inside a future.
struct Access {
  template <class Future>
  static Future wrap(TaskPtr task) {
    return Future(std::move(task));
  }

  template <class Future>
  static TaskPtr unwrap(Future& future) {
    if (!future.task_) throw_empty_future();
    return std::move(future.task_);
  }
};

}  // namespace troupe::detail
