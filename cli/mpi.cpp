// `troupe mpi`: runs one process on Troupe's MPI library, for launchers other than `troupe run`.
#include "cli/command.hpp"
#include "cli/job/mpi_environment.hpp"
#include "cli/job/spawn.hpp"
#include "cli/output.hpp"

namespace troupe::cli {

Command mpi_command() {
  return {
      .name = "mpi",
      .summary = "Run one process of an MPI program on Troupe's MPI library, under srun or mpiexec",
      .run =
          [](const Invocation& invocation) {
            export_mpi_environment();
            const SpawnError error = replace_process(invocation.trailing);
            print_diagnostic(error.what());
            return error.exit_status();
          },
      .trailing = TrailingArgs::program,
      .footer = "After the options: -- PROGRAM [ARGUMENTS]",
  };
}

}  // namespace troupe::cli
