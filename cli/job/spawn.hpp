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

struct Process {
  std::vector<std::string> program;
  /// Added to this process's environment.
  std::vector<std::pair<const char*, std::string>> variables;
  /// Empty leaves it unbound.
  Cpus cpus;
  bool reads_input = false;
  sigset_t blocked_signals{};
};

/// The program is missing, or cannot be executed.
struct CannotStart : std::system_error {
  using std::system_error::system_error;
};

/// Returns once the program runs. The kernel kills it if this process dies.
pid_t spawn(Process process);

}  // namespace troupe::cli
