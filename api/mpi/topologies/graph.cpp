// The graph topology in which every rank knows the whole graph.
#include "topologies/common.hpp"
#include "topologies/functions.hpp"

namespace troupe::mpi {
namespace {

Topology checked_graph(const Comm& parent, int nnodes, const int* index, const int* edges) {
  if (nnodes < 0 || nnodes > parent.size)
    fail(MPI_ERR_ARG, "nnodes is {}, but the communicator has {} ranks", nnodes, parent.size);
  Topology graph;
  graph.kind = MPI_GRAPH;
  int edge_count = 0;
  for (const int end : checked_array(index, nnodes, "index")) {
    if (end < edge_count)
      fail(MPI_ERR_ARG, "index[{}] is {}, but must be at least {}: it counts the edges of all nodes so far",
           graph.index.size(), end, edge_count);
    graph.index.push_back(edge_count = end);
  }
  const auto neighbors = checked_neighbors(edges, edge_count, "edges", nnodes);
  graph.edges.assign(neighbors.begin(), neighbors.end());
  return graph;
}

std::span<const int> neighbors_in_graph(const Topology& graph, int rank) {
  return std::span(graph.edges).first(graph.index[rank]).subspan(rank > 0 ? graph.index[rank - 1] : 0);
}

std::span<const int> neighbors_in_graph(MPI_Comm comm, int rank) {
  const Comm& object = get_comm(comm);
  const Topology& graph = topology_of(object, MPI_GRAPH);
  return neighbors_in_graph(graph, object.checked_rank(rank, "rank"));
}

}  // namespace

void graph_create(MPI_Comm comm_old, int nnodes, const int* index, const int* edges, int /*reorder*/,
                  MPI_Comm* comm_graph) {
  Comm& parent = get_comm(comm_old);
  Topology graph = checked_graph(parent, nnodes, index, edges);
  if (parent.rank < nnodes) {
    const auto neighbors = neighbors_in_graph(graph, parent.rank);
    graph.sources.assign(neighbors.begin(), neighbors.end());
    graph.destinations = graph.sources;
  }
  *comm_graph = add_topology_comm(parent, nnodes, std::move(graph));
}

void graph_map(MPI_Comm comm, int nnodes, const int* index, const int* edges, int* newrank) {
  const Comm& parent = get_comm(comm);
  checked_graph(parent, nnodes, index, edges);
  *newrank = rank_in_topology(parent, nnodes);
}

void graphdims_get(MPI_Comm comm, int* nnodes, int* nedges) {
  const Topology& graph = topology_of(get_comm(comm), MPI_GRAPH);
  *nnodes = static_cast<int>(graph.index.size());
  *nedges = static_cast<int>(graph.edges.size());
}

void graph_get(MPI_Comm comm, int maxindex, int maxedges, int* index, int* edges) {
  const Topology& graph = topology_of(get_comm(comm), MPI_GRAPH);
  store_prefix(graph.index, index, maxindex, "index");
  store_prefix(graph.edges, edges, maxedges, "edges");
}

void graph_neighbors_count(MPI_Comm comm, int rank, int* nneighbors) {
  *nneighbors = static_cast<int>(neighbors_in_graph(comm, rank).size());
}

void graph_neighbors(MPI_Comm comm, int rank, int maxneighbors, int* neighbors) {
  store_prefix(neighbors_in_graph(comm, rank), neighbors, maxneighbors, "neighbors");
}

}  // namespace troupe::mpi
