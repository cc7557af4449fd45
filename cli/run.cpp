// `troupe run`: its options. job/job.hpp does the work.
#include <memory>

#include "cli/command.hpp"
#include "cli/job/job.hpp"
#include "cli/job/mpi_environment.hpp"
#include "cli/values.hpp"
#include "platform/settings/settings.hpp"

namespace troupe::cli {

Command run_command() {
  const auto job = std::make_shared<JobConfig>();
  const auto mpi = std::make_shared<bool>(false);
  using Text = const std::string&;
  return {
      .name = "run",
      .summary = "Start a program as several ranks on this host",
      .options =
          {
              {"-n,--ranks", "N", "How many ranks to start",
               [job](Text text) { job->ranks = parse_int("-n", text, 1, max_local_ranks); }, true},
              {"--mpi", "", "Make an MPI program load Troupe's MPI library", [mpi](Text) { *mpi = true; }},
              {"--keep-going", "", "When a rank fails, let the others go on",
               [job](Text) { job->keep_going = true; }},
              {"--no-bind", "", "Do not bind ranks to cores", [job](Text) { job->bind = false; }},
              {"--grace", "SECONDS", "Time from SIGTERM to SIGKILL when ending ranks (5)",
               [job](Text text) { job->grace = parse_seconds("--grace", text); }},
          },
      .run =
          [job, mpi](const Invocation& invocation) {
            if (*mpi) export_mpi_environment();
            job->program = invocation.trailing;
            return run_job(*job);
          },
      .trailing = TrailingArgs::program,
      .footer = "After the options: -- PROGRAM [ARGUMENTS]",
  };
}

}  // namespace troupe::cli
