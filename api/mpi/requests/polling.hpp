// Programs call MPI_Test and MPI_Iprobe in tight loops. If ranks outnumber cores, such a loop would keep the
// rank that it waits for from running.
#pragma once

#include <thread>

namespace troupe::mpi {

/// Takes the outcome of a poll and returns it as MPI's flag. After many misses in a row, it offers the core
/// to others.
inline int after_poll(bool has_succeeded) {
  constexpr unsigned misses_per_yield = 64;
  static thread_local constinit unsigned misses = 0;
  misses = has_succeeded ? 0 : misses + 1;
  if (misses % misses_per_yield == misses_per_yield - 1) std::this_thread::yield();
  return has_succeeded ? 1 : 0;
}

}  // namespace troupe::mpi
