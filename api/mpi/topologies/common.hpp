// What the functions of the three kinds of topology share.
#pragma once

#include <span>

#include "communicators/comm.hpp"

namespace troupe::mpi {

/// Throws unless the communicator has a topology of this kind.
const Topology& topology_of(const Comm& comm, int kind);

/// Ranks are never reordered, so a topology with `size` ranks takes the first ranks of `parent`. Returns this
/// rank's place in it, or MPI_UNDEFINED.
inline int rank_in_topology(const Comm& parent, int size) {
  return parent.rank < size ? parent.rank : MPI_UNDEFINED;
}

/// Makes a communicator of those ranks. All of the parent's ranks must call it.
MPI_Comm add_topology_comm(Comm& parent, int size, Topology topology);

/// Returns the program's array `name`, after checking that it holds only ranks below `size`, or also
/// MPI_PROC_NULL if `allow_null` is set.
std::span<const int> checked_neighbors(const int* ranks, MPI_Count length, const char* name, int size,
                                       bool allow_null = false);

/// Copies as many of the values as fit into the program's array `name`.
void store_prefix(std::span<const int> values, int* array, int capacity, const char* name);

}  // namespace troupe::mpi
