#include "cli/job/cleanup_process.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>

#include "cli/job/pipe.hpp"

namespace troupe::cli {

CleanupProcess::CleanupProcess(const std::function<void()>& clean_up) {
  Pipe pipe;
  process_ = static_cast<pid_t>(checked(fork(), "start a process to clean up"));
  if (process_ != 0) {
    pipe_writer_ = std::move(pipe.writer);
    return;
  }
  // This process must survive the signal that ends its parent, which is often sent to a whole process group
  // or service.
  sigset_t signals{};
  sigfillset(&signals);
  sigprocmask(SIG_SETMASK, &signals, nullptr);
  setsid();
  prctl(PR_SET_NAME, "janitor");
  pipe.writer = FileDescriptor();
  char nothing = 0;
  if (read(pipe.reader.get(), &nothing, 1) == 0) clean_up();
  _exit(EXIT_SUCCESS);
}

CleanupProcess::~CleanupProcess() {
  pipe_writer_ = FileDescriptor();
  while (waitpid(process_, nullptr, 0) == -1 && errno == EINTR) continue;
}

}  // namespace troupe::cli
