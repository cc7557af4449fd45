// Runs functions in processes of their own, which outlive neither their owner nor this process.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <vector>

namespace troupe::cli {

/// Only for a process that has one thread.
class ChildProcesses {
 public:
  ChildProcesses() = default;
  ChildProcesses(const ChildProcesses&) = delete;
  ChildProcesses& operator=(const ChildProcesses&) = delete;
  /// Kills those that still run, the latest first.
  ~ChildProcesses();

  void start(const std::string& name, const std::function<void()>& body);
  /// Waits for the next to end. Throws, naming it, if it threw or was killed.
  void wait_for_one();

 private:
  struct Child {
    pid_t process;
    std::string name;
  };

  std::vector<Child> running_;
};

}  // namespace troupe::cli
