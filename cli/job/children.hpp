// Runs functions in processes of their own, which outlive neither their owner nor this process.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <vector>

namespace troupe::cli {

/// Only for a process that has one thread.
class Children {
 public:
  Children() = default;
  Children(const Children&) = delete;
  Children& operator=(const Children&) = delete;
  /// Kills those that still run, the latest first.
  ~Children();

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
