// Runs the ranks of one job on this host, from start to exit status.
#pragma once

#include <string>
#include <troupe/options.hpp>
#include <vector>

namespace troupe::cli {

/// Keeps a slip of the finger from filling the process table.
inline constexpr int max_local_ranks = 4096;

struct JobConfig {
  std::vector<std::string> program;
  int ranks = 1;
  bool keep_going = false;
  bool bind = true;
  Seconds grace{5};
};

/// Gives 0, or the status of the first rank that failed, as a shell would report it.
/// Takes over the process's signals and children, so call it once, with no other threads running.
int run_job(const JobConfig& job);

/// Runs this program as the ranks. Each gets the same command line, and finds itself inside a job.
int run_self(std::vector<std::string> arguments, int ranks);

}  // namespace troupe::cli
