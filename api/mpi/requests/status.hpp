// Reads and writes the hidden fields of an MPI_Status.
#pragma once

#include <mpi.h>

#include <cstdint>

#include "support/failure.hpp"

namespace troupe::mpi {

/// Returns the status whose fields a function reads or sets.
template <class T>
T& checked_status(T* status) {
  if (status == MPI_STATUS_IGNORE) fail(MPI_ERR_ARG, "status is MPI_STATUS_IGNORE, which has no fields");
  return *status;
}

inline std::uint64_t bytes_of(const MPI_Status& status) {
  return static_cast<std::uint32_t>(status.count_lo) |
         std::uint64_t{static_cast<std::uint32_t>(status.count_hi_and_cancelled) >> 1} << 32;
}

inline bool is_cancelled(const MPI_Status& status) { return (status.count_hi_and_cancelled & 1) != 0; }

inline void set_hidden_fields(MPI_Status& status, std::uint64_t bytes, bool cancelled) {
  status.count_lo = static_cast<int>(bytes);
  status.count_hi_and_cancelled = static_cast<int>(bytes >> 32 << 1 | (cancelled ? 1 : 0));
}

/// What a finished call tells the program. The defaults are the standard's "empty" status.
struct Status {
  /// Leaves MPI_ERROR as it is, since only the functions that complete several requests may set it.
  void store(MPI_Status* status) const {
    if (status == MPI_STATUS_IGNORE) return;
    status->MPI_SOURCE = source;
    status->MPI_TAG = tag;
    set_hidden_fields(*status, bytes, cancelled);
  }

  int source = MPI_ANY_SOURCE;
  int tag = MPI_ANY_TAG;
  std::uint64_t bytes = 0;
  bool cancelled = false;
};

}  // namespace troupe::mpi
