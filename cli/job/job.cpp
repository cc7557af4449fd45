#include "cli/job/job.hpp"

#include <fmt/core.h>

#include <filesystem>
#include <random>

#include "cli/job/cores.hpp"
#include "cli/job/spawn.hpp"
#include "cli/job/supervisor.hpp"
#include "cli/output.hpp"
#include "platform/machine/host_info.hpp"

namespace troupe::cli {
namespace {

// Returns a new address for the ranks to meet at. An abstract Unix socket needs no free port, and leaves no
// file behind.
std::string unique_root_address() {
  std::random_device random;
  return fmt::format("@troupe-{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random());
}

}  // namespace

int run_job(const JobConfig& job) {
  const std::vector<Cpus> shares =
      share_cores(job.bind ? cores_of(read_host_info().cpus) : std::vector<Cpus>(), job.ranks);
  const std::string root = unique_root_address();
  const std::string size = std::to_string(job.ranks);

  Supervisor supervisor(job);
  try {
    for (int rank = 0; rank < job.ranks; ++rank) {
      const std::string number = std::to_string(rank);
      const pid_t process = spawn({
          .program = job.program,
          .variables = {{"RANK", number},
                        {"WORLD_SIZE", size},
                        {"LOCAL_RANK", number},
                        {"LOCAL_WORLD_SIZE", size},
                        {"TROUPE_ROOT", root}},
          .cpus = shares[rank],
          .reads_input = rank == 0,
          .blocked_signals = supervisor.original_mask(),
      });
      supervisor.watch(process, rank);
    }
  } catch (const SpawnError& error) {
    // The kernel kills the ranks that have already started when this process exits.
    print_diagnostic(error.what());
    return error.exit_status();
  }
  return supervisor.wait();
}

int run_self(std::vector<std::string> arguments, int ranks) {
  arguments.insert(arguments.begin(), std::filesystem::read_symlink("/proc/self/exe"));
  return run_job({.program = std::move(arguments), .ranks = ranks});
}

}  // namespace troupe::cli
