// The Cartesian grid or the graph that a program has attached to a communicator.
#pragma once

#include <vector>

namespace troupe::mpi {

/// It never changes, so a communicator shares it with its duplicates.
struct Topology {
  /// MPI_CART, MPI_GRAPH or MPI_DIST_GRAPH.
  int kind = 0;
  /// This rank's neighbours, in the order of their blocks in a neighbourhood collective. A grid has two for
  /// each dimension, the lower first, and MPI_PROC_NULL beyond an edge.
  std::vector<int> sources;
  std::vector<int> destinations;
};

}  // namespace troupe::mpi
