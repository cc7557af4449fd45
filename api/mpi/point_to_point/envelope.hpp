// Checks the rank and the tag of a message, and gives them the engine's values.
#pragma once

#include "communicators/comm.hpp"

namespace troupe::mpi {

struct Envelope {
  int rank;
  int tag;
  /// The rank is MPI_PROC_NULL, so the call does nothing.
  bool is_null;
};

inline Envelope envelope_to(const Comm& comm, int dest, int tag) {
  if (tag < 0) fail(MPI_ERR_TAG, "the tag is {}, but must not be negative", tag);
  if (dest == MPI_PROC_NULL) return {0, tag, true};
  return {comm.checked_rank(dest, "dest"), tag, false};
}

inline Envelope envelope_from(const Comm& comm, int source, int tag) {
  static_assert(MPI_ANY_TAG == any_tag);
  if (tag < MPI_ANY_TAG) fail(MPI_ERR_TAG, "the tag is {}, but must be 0 or more, or MPI_ANY_TAG", tag);
  if (source == MPI_PROC_NULL) return {0, tag, true};
  return {source == MPI_ANY_SOURCE ? any_source : comm.checked_rank(source, "source"), tag, false};
}

// A message that is too large for its receive is consumed in MPI, and any send may be cancelled.
inline constexpr CallOptions receive_options{.truncate = true};
inline constexpr CallOptions send_options{.cancellable = true};

}  // namespace troupe::mpi
