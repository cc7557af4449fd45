#include "api/futures/task.hpp"

#include <exception>
#include <troupe/error.hpp>

#include "api/calls/operation.hpp"
#include "platform/os/log.hpp"
#include "platform/os/system.hpp"

namespace troupe::detail {

void throw_empty_future() {
  throw Error(ErrorCode::invalid_argument,
              "the future is empty: get, then, detach and co_await each use it up");
}

// Waits for the first task of the chain before `task` itself. The first is the real call, and a thread that
// waits for a call also runs the event loop for it, which is faster than leaving that to the progress thread.
[[gnu::noinline]] static bool wait_for_chain(Task& task, TaskPtr first, Seconds limit) {
  const auto deadline = deadline_after(limit);
  while (TaskPtr earlier = first->source()) first = std::move(earlier);
  if (!first->wait(limit)) return false;
  first = nullptr;
  return task.wait(std::max<Seconds>(deadline - std::chrono::steady_clock::now(), Seconds::zero()));
}

bool wait_for(Task& task, Seconds limit) {
  task.fork_guard.throw_if_inherited();
  if (!(limit > Seconds::zero())) limit = Seconds::zero();
  if (task.is_operation) return static_cast<Operation&>(task).wait(limit);
  TaskPtr first = task.source();
  return first ? wait_for_chain(task, std::move(first), limit) : task.wait(limit);
}

bool has_finished(Task& task) {
  task.fork_guard.throw_if_inherited();
  return task.has_finished();
}

void abandon(Task& task, bool unwinding) {
  task.abandon(unwinding);
  for (TaskPtr earlier = task.source(); earlier; earlier = earlier->source()) earlier->abandon(unwinding);
}

void withdraw(Task& task) {
  task.withdraw();
  for (TaskPtr earlier = task.source(); earlier; earlier = earlier->source()) earlier->withdraw();
}

[[gnu::noinline]] static void* wait_and_take(Task& task) {
  task.finished_at_creation ? task.fork_guard.throw_if_inherited() : wait_until_finished(task);
  return task.take();
}

[[gnu::flatten]] void* take(Task& task) {
  if (!task.is_operation || in_continuation()) return wait_and_take(task);
  auto& operation = static_cast<Operation&>(task);
  operation.fork_guard.throw_if_inherited();
  return operation.get();
}

void cancel(Task& task) {
  if (wait_for(task, Seconds::zero())) return;
  abandon(task, false);
  withdraw(task);
}

void drop(Task& task) noexcept {
  if (task.fork_guard.inherited()) return;
  try {
    if (!wait_for(task, Seconds::zero())) abandon(task, std::uncaught_exceptions() > 0);
    wait_until_finished(task);
    task.discard();
  } catch (...) {
    log(LogLevel::warn, as_error(std::current_exception()).what());
  }
}

void on_finish(Task& task, std::function<void()> callback) {
  task.fork_guard.throw_if_inherited();
  task.on_finish(std::move(callback));
}

}  // namespace troupe::detail
