// How `troupe run --mpi` and `troupe mpi` make a program load Troupe's MPI library in place of its own.
#pragma once

namespace troupe::cli {

/// Changes this process's environment, so that the programs that it starts load the MPI library that was
/// built or installed with it. Throws if that library is missing. Call it only while there is one thread.
void export_mpi_environment();

}  // namespace troupe::cli
