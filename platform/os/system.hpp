// Basic wrappers for the operating system: error checking for system calls, ownership of file descriptors,
// threads, and writes that raise no signal.
#pragma once

#include <cstddef>
#include <exception>
#include <functional>
#include <string_view>
#include <thread>
#include <troupe/error.hpp>
#include <troupe/options.hpp>
#include <utility>

#include "messages/clock.hpp"

namespace troupe {

/// Builds the error "cannot `doing`: REASON" from an errno value. `doing` is a verb phrase such as "open the
/// log". If a resource limit is the cause, the message says which one to raise.
Error system_failure(std::string_view doing, int error_number);

/// Returns a system call's result, or throws `system_failure(doing, errno)` if it is -1.
long checked(long result, std::string_view doing);

/// Converts any exception to a troupe::Error.
Error as_error(const std::exception_ptr& exception);

/// Returns `body()`, and converts any exception that it throws to a troupe::Error.
template <class Body>
auto with_troupe_errors(Body body) {
  try {
    return body();
  } catch (...) {
    throw as_error(std::current_exception());
  }
}

/// Returns the time that is `wait` from now. The wait is clamped to between 0 and 100 years, so an infinite
/// one does not overflow.
Clock::time_point deadline_after(Seconds wait);

/// Starts a named thread with all signals blocked, so that signals go to the application's own threads.
/// `name` must stay valid until the thread has started.
std::thread start_thread(const char* name, std::function<void()> body);

/// Owns a file descriptor, and closes it when destroyed. A negative number means none.
class FileDescriptor {
 public:
  FileDescriptor() = default;
  explicit FileDescriptor(long number) : number_(static_cast<int>(number)) {}
  FileDescriptor(FileDescriptor&& other) noexcept : number_(other.release()) {}
  FileDescriptor& operator=(FileDescriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~FileDescriptor();

  explicit operator bool() const { return number_ >= 0; }
  [[nodiscard]] int get() const { return number_; }
  int release() { return std::exchange(number_, -1); }

 private:
  int number_ = -1;
};

/// Writes all of `text`, and returns 0 or the errno value. It suppresses SIGPIPE and SIGXFSZ, which would
/// kill the process.
int try_to_write_all(int descriptor, std::string_view text);

/// Like `try_to_write_all`, but throws on failure. `doing` is as for `system_failure`.
void write_all(const FileDescriptor& file, std::string_view text, std::string_view doing);

/// Keeps a descriptor from being inherited across fork(), as O_CLOEXEC does across exec. While this object
/// exists, a forked child finds a dummy descriptor under that number. This matters for sockets and locks:
/// peers learn of a process's death when those close, and a child that kept one open would hide it. This
/// object does not own the descriptor. Destroy it before closing the descriptor, whose number could otherwise
/// be reused.
class CloseOnFork {
 public:
  explicit CloseOnFork(int descriptor);
  CloseOnFork(const CloseOnFork&) = delete;
  CloseOnFork& operator=(const CloseOnFork&) = delete;
  ~CloseOnFork();

 private:
  int descriptor_;
};

}  // namespace troupe
