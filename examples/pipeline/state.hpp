// A temporary folder in which the gateways (message brokers) of an example pipeline store their messages.
#pragma once

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <string>

#include "checked.hpp"

/// Creates the folder, and forks a clean-up process. That process removes the folder once this object is
/// destroyed or the program dies, and all processes that the program forked later have exited. Even SIGKILL
/// therefore leaves nothing behind.
class TemporaryState {
 public:
  TemporaryState()
      : path_(std::filesystem::absolute(std::filesystem::temp_directory_path() / "troupe-state-XXXXXX")) {
    std::array<int, 2> ends{};
    checked(pipe(ends.data()), "make a pipe");
    checked(mkdtemp(path_.data()) != nullptr ? 0 : -1, "make the folder " + path_);
    cleanup_process_ = static_cast<pid_t>(checked(fork(), "start the janitor"));
    close(ends[cleanup_process_ == 0 ? 1 : 0]);
    if (cleanup_process_ == 0) remove_at_end_of(ends[0]);
    pipe_writer_ = ends[1];
  }
  TemporaryState(const TemporaryState&) = delete;
  TemporaryState& operator=(const TemporaryState&) = delete;

  ~TemporaryState() {
    close(pipe_writer_);
    waitpid(cleanup_process_, nullptr, 0);
  }

  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  /// The body of the clean-up process. Waits for end of file on `pipe`, and then removes the folder.
  [[noreturn]] void remove_at_end_of(int pipe) const {
    // The clean-up process must survive a signal that is sent to the program's whole process group.
    sigset_t signals{};
    sigfillset(&signals);
    sigprocmask(SIG_SETMASK, &signals, nullptr);
    setsid();
    prctl(PR_SET_NAME, "janitor");
    std::error_code ignored;
    char nothing = 0;
    if (read(pipe, &nothing, 1) == 0) std::filesystem::remove_all(path_, ignored);
    _exit(0);
  }

  std::string path_;
  pid_t cleanup_process_ = 0;
  /// The write end of a pipe that carries no data. The clean-up process wakes when its last copy is closed.
  int pipe_writer_ = -1;
};
