#include "api/task.hpp"

#include <exception>
#include <troupe/error.hpp>

#include "platform/log.hpp"
#include "platform/system.hpp"

namespace troupe::detail {

void throw_empty_future() {
  throw Error(ErrorCode::invalid_argument,
              "the future is empty: get, then, detach and co_await each use it up");
}

bool wait_for(Task& task, Seconds limit) {
  return task.wait(limit > Seconds::zero() ? limit : Seconds::zero());
}

void* take(Task& task) {
  wait_out(task);
  return task.take();
}

void drop(Task& task) noexcept {
  try {
    if (!task.wait(Seconds::zero())) task.abandon(std::uncaught_exceptions() > 0);
    wait_out(task);
    task.discard();
  } catch (...) {
    log(LogLevel::warn, as_error(std::current_exception()).what());
  }
}

void on_finish(Task& task, std::function<void()> callback) { task.on_finish(std::move(callback)); }

}  // namespace troupe::detail
