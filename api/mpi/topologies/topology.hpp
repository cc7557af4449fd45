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

  /// Only in a grid: the number of ranks along each dimension, and 1 for each dimension that wraps around.
  std::vector<int> dims;
  std::vector<int> periods;

  /// Only in an MPI_GRAPH: every rank's neighbours, one list after the other, and where each rank's list
  /// ends.
  std::vector<int> edges;
  std::vector<int> index;

  /// Only in an MPI_DIST_GRAPH: a weight for each of `sources` and `destinations`, if it `is_weighted`.
  std::vector<int> source_weights;
  std::vector<int> destination_weights;
  bool is_weighted = false;
};

}  // namespace troupe::mpi
