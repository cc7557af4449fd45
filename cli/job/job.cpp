#include "cli/job/job.hpp"

#include <fmt/core.h>

#include <filesystem>
#include <random>

#include "cli/job/cores.hpp"
#include "cli/job/spawn.hpp"
#include "cli/job/supervisor.hpp"
#include "cli/output.hpp"
#include "platform/host.hpp"

namespace troupe::cli {
namespace {

// An abstract Unix socket needs no free port and leaves no file behind.
std::string fresh_root() {
  std::random_device random;
  return fmt::format("@troupe-{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random());
}

}  // namespace

int run_job(const Job& job) {
  const std::vector<Cpus> shares =
      share_cores(job.bind ? cores_of(read_host_facts().cpus) : std::vector<Cpus>(), job.ranks);
  const std::string root = fresh_root();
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
  } catch (const CannotStart& error) {
    // Ranks that did start die with this process.
    say(error.what());
    return error.exit_status();
  }
  return supervisor.wait();
}

int run_self(std::vector<std::string> arguments, int ranks) {
  arguments.insert(arguments.begin(), std::filesystem::read_symlink("/proc/self/exe"));
  return run_job({.program = std::move(arguments), .ranks = ranks});
}

}  // namespace troupe::cli
