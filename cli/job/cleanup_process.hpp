// Runs a clean-up function after this process has ended, even if SIGKILL ended it. `troupe queue work` uses
// it to kill the commands that it has started.
#pragma once

#include <sys/types.h>

#include <functional>

#include "platform/os/system.hpp"

namespace troupe::cli {

/// Forks a helper process that runs `clean_up` once this object is destroyed or this process dies. If this
/// process forks other children later, the helper also waits until each of them has exited or called exec.
///
/// `clean_up` runs on the helper's copy of memory, so it sees later changes only in shared mappings.
/// Construct this object while the process has only one thread, because the helper does not exec.
class CleanupProcess {
 public:
  explicit CleanupProcess(const std::function<void()>& clean_up);
  CleanupProcess(const CleanupProcess&) = delete;
  CleanupProcess& operator=(const CleanupProcess&) = delete;
  /// Lets the helper run `clean_up`, and waits for it to finish.
  ~CleanupProcess();

 private:
  /// The write end of a pipe that carries no data. The helper blocks on the read end, and wakes when the last
  /// copy of this descriptor is closed.
  FileDescriptor pipe_writer_;
  pid_t process_ = 0;
};

}  // namespace troupe::cli
