// Runs functions in forked child processes. `troupe bench gateway` uses it to run the message brokers, the
// producer and the consumer that it times.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <vector>

namespace troupe::cli {

/// Owns a set of child processes. They are killed when this object is destroyed, or when this process dies.
/// The children do not exec, so use this class only in a process that has one thread: a child would inherit
/// other threads' locks.
class ChildProcesses {
 public:
  ChildProcesses() = default;
  ChildProcesses(const ChildProcesses&) = delete;
  ChildProcesses& operator=(const ChildProcesses&) = delete;
  /// Kills the children that are still running, the newest first.
  ~ChildProcesses();

  /// Forks a child that runs `body` and exits. `name` becomes the child's process name, and appears in
  /// errors.
  void start(const std::string& name, const std::function<void()>& body);
  /// Waits until any one child exits. Throws an error that names the child if its `body` threw or it was
  /// killed.
  void wait_for_one();

 private:
  struct Child {
    pid_t process;
    std::string name;
  };

  std::vector<Child> running_;
};

}  // namespace troupe::cli
