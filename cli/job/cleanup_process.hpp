// Cleans up after this process, even if SIGKILL ends it.
#pragma once

#include <sys/types.h>

#include <functional>

#include "platform/os/system.hpp"

namespace troupe::cli {

/// A process that waits until its owner is destroyed or dead, and then runs `clean_up`. It also waits for the
/// children that the owner forks later, until they exit or exec. Make it while this process has one thread.
class CleanupProcess {
 public:
  explicit CleanupProcess(const std::function<void()>& clean_up);
  CleanupProcess(const CleanupProcess&) = delete;
  CleanupProcess& operator=(const CleanupProcess&) = delete;
  /// Waits for the clean-up.
  ~CleanupProcess();

 private:
  /// The writing end of a pipe that carries nothing. The janitor wakes when its last copy is closed.
  FileDescriptor pipe_writer_;
  pid_t process_ = 0;
};

}  // namespace troupe::cli
