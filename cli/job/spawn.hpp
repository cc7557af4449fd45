// Starts one rank's process.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "cli/job/cores.hpp"

namespace troupe::cli {

struct SpawnOptions {
  std::vector<std::string> program;
  /// Added to this process's environment.
  std::vector<std::pair<const char*, std::string>> variables;
  /// Empty leaves it unbound.
  Cpus cpus;
  bool reads_input = false;
  sigset_t blocked_signals{};
};

// The exit statuses of a shell that cannot start a program.
inline constexpr int not_executable_status = 126;
inline constexpr int not_found_status = 127;

/// The program is missing, or cannot be executed.
struct SpawnError : std::system_error {
  using std::system_error::system_error;

  [[nodiscard]] int exit_status() const {
    return code() == std::errc::no_such_file_or_directory ? not_found_status : not_executable_status;
  }
};

/// Returns once the program runs. The kernel kills it if this process dies.
pid_t spawn(SpawnOptions process);

}  // namespace troupe::cli
