// The launcher behind `troupe run`, which is like mpirun for one host. A job is several copies of one
// program, called ranks. The launcher starts them as processes, and waits for them.
#pragma once

#include <string>
#include <troupe/options.hpp>
#include <vector>

namespace troupe::cli {

/// The limit on ranks, so that a mistyped number cannot fill the process table.
inline constexpr int max_local_ranks = 4096;

/// The options of `troupe run`.
struct JobConfig {
  /// The program that each rank runs, followed by its arguments.
  std::vector<std::string> program;
  int ranks = 1;
  /// Whether the other ranks keep running after one has failed.
  bool keep_going = false;
  /// Whether each rank is bound to its own share of the cores.
  bool bind = true;
  /// The time between SIGTERM and SIGKILL when the launcher ends the ranks.
  Seconds grace{5};
};

/// Runs the job to its end. Returns 0, or the exit status of the first rank that failed, in the shell's
/// convention (128 plus the number of a fatal signal). It blocks this process's signals, forks, and reaps any
/// child, so call it only once, with no other threads running.
int run_job(const JobConfig& job);

/// Like `run_job`, but each rank is the `troupe` program itself, with `arguments`. `troupe bench -p N` uses
/// this: each copy sees from its environment that it is a rank, and does the measuring.
int run_self(std::vector<std::string> arguments, int ranks);

}  // namespace troupe::cli
