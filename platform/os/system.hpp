// Owners for what the kernel hands out, and the one check on system calls.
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

/// Says what was being done, why it failed, and which limit to raise if one is the cause.
Error system_failure(std::string_view doing, int error_number);

/// Gives a system call's result back, or throws if it is -1.
long checked(long result, std::string_view doing);

/// Any exception as one of Troupe's.
Error as_error(const std::exception_ptr& exception);

/// Gives what `body` gives, and throws only Troupe's errors.
template <class Body>
auto with_troupe_errors(Body body) {
  try {
    return body();
  } catch (...) {
    throw as_error(std::current_exception());
  }
}

/// `wait` from now, held short of the clock's range.
Clock::time_point deadline_after(Seconds wait);

/// Starts a thread that leaves every signal to the program's own threads.
std::thread start_thread(const char* name, std::function<void()> body);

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

/// Gives 0, or the error number. Raises no signal.
int try_to_write_all(int descriptor, std::string_view text);

/// Throws where `write` would raise a signal.
void write_all(const FileDescriptor& file, std::string_view text, std::string_view doing);

/// While this lives, a forked child gets a dead descriptor under this number. A child that held a socket open
/// would hide its parent's death from the other end. Destroy this before the descriptor is closed.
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
