// Starts one process (rank) of a parallel job for the launcher, `troupe run`, with fork and exec.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "cli/job/cores.hpp"

namespace troupe::cli {

/// What to run, and in what environment.
struct SpawnOptions {
  /// The program, which is looked up in PATH, followed by its arguments.
  std::vector<std::string> program;
  /// Environment variables to set, in addition to those that the child inherits.
  std::vector<std::pair<const char*, std::string>> variables;
  /// The CPUs to bind the child to. If this is empty, the child is not bound.
  Cpus cpus;
  /// Whether the child inherits standard input. Otherwise it reads /dev/null.
  bool reads_input = false;
  /// The signal mask that the program starts with.
  sigset_t blocked_signals{};
};

// The exit statuses that a shell uses for a program that it cannot start.
inline constexpr int not_executable_status = 126;
inline constexpr int not_found_status = 127;

/// Thrown when a program is missing, or cannot be executed.
struct SpawnError : std::system_error {
  using std::system_error::system_error;

  [[nodiscard]] int exit_status() const {
    return code() == std::errc::no_such_file_or_directory ? not_found_status : not_executable_status;
  }
};

/// Returns the child's process id once its exec has succeeded, and throws SpawnError if that fails. The
/// kernel kills the child if this process dies. Call it only while this process has one thread.
pid_t spawn(SpawnOptions process);

/// Replaces this process with the program. Returns only if that fails.
SpawnError replace_process(std::vector<std::string> program);

}  // namespace troupe::cli
