// What MPI_Init and MPI_Finalize have settled for this process.
#pragma once

#include <mpi.h>

#include <atomic>

namespace troupe::mpi {

struct ProcessState {
  std::atomic<bool> is_initialized = false;
  std::atomic<bool> is_finalized = false;
  /// The process is exiting after a fatal error or MPI_Abort.
  std::atomic<bool> is_aborting = false;
  /// The program has gone on after a failure, so MPI_Finalize must expect some ranks to be dead.
  std::atomic<bool> has_recovered = false;
  int thread_level = MPI_THREAD_SINGLE;
  /// The rank in MPI_COMM_WORLD, or -1 before MPI_Init has found it.
  int rank = -1;
};

inline constinit ProcessState process;

}  // namespace troupe::mpi
