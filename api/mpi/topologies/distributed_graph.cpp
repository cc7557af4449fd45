// The graph topology in which a rank knows only its own edges.
#include <numeric>

#include "info/info.hpp"
#include "topologies/common.hpp"
#include "topologies/functions.hpp"

namespace troupe::mpi {
namespace {

/// Only their addresses matter.
int unweighted_marker = 0;
int empty_weights_marker = 0;

struct GraphEdge {
  int source;
  int destination;
  int weight;
};

/// Returns the program's weights of `count` edges, or none if it has passed MPI_UNWEIGHTED.
std::vector<int> checked_weights(const int* weights, MPI_Count count, const char* name) {
  if (weights == MPI_UNWEIGHTED) return {};
  if (weights == MPI_WEIGHTS_EMPTY && count > 0)
    fail(MPI_ERR_ARG, "{} is MPI_WEIGHTS_EMPTY, but there are {} edges", name, count);
  const auto values = checked_array(weights, count, name);
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (values[i] < 0) fail(MPI_ERR_ARG, "{}[{}] is {}, but must not be negative", name, i, values[i]);
  }
  return {values.begin(), values.end()};
}

void store_weights(const std::vector<int>& weights, int* array, int capacity, const char* name) {
  if (array != MPI_UNWEIGHTED && array != MPI_WEIGHTS_EMPTY) store_prefix(weights, array, capacity, name);
}

/// Sends each edge to the ranks at its ends, and returns this rank's. Both ends get the edges between them in
/// the same order, so the blocks of a neighbourhood collective match even if an edge is repeated.
std::vector<GraphEdge> exchange_edges(Comm& comm, const std::vector<GraphEdge>& edges) {
  std::vector<std::vector<GraphEdge>> by_rank(comm.size);
  for (const GraphEdge& edge : edges) {
    by_rank[edge.source].push_back(edge);
    if (edge.destination != edge.source) by_rank[edge.destination].push_back(edge);
  }
  std::vector<GraphEdge> sent;
  std::vector<std::size_t> sent_counts;
  for (const auto& part : by_rank) {
    sent.insert(sent.end(), part.begin(), part.end());
    sent_counts.push_back(part.size());
  }
  std::vector<std::size_t> received_counts(comm.size);
  comm.engine.all_to_all(sent_counts, received_counts).get();
  std::vector<GraphEdge> received(std::reduce(received_counts.begin(), received_counts.end()));
  comm.engine.all_to_allv(sent, sent_counts, received, received_counts).get();
  return received;
}

}  // namespace

void dist_graph_create(MPI_Comm comm_old, int n, const int* sources, const int* degrees,
                       const int* destinations, const int* weights, MPI_Info info, int /*reorder*/,
                       MPI_Comm* comm_dist_graph) {
  Comm& parent = get_comm(comm_old);
  check_info(info);
  checked_neighbors(sources, n, "sources", parent.size);
  MPI_Count edge_count = 0;
  for (int i = 0; const int degree : checked_array(degrees, n, "degrees")) {
    if (degree < 0) fail(MPI_ERR_ARG, "degrees[{}] is {}, but must not be negative", i, degree);
    edge_count += degree;
    ++i;
  }
  checked_neighbors(destinations, edge_count, "destinations", parent.size);
  std::vector<int> edge_weights = checked_weights(weights, edge_count, "weights");
  edge_weights.resize(edge_count);
  std::vector<GraphEdge> edges;
  for (int i = 0; i < n; ++i) {
    for (int j = 0; j < degrees[i]; ++j)
      edges.push_back({sources[i], destinations[edges.size()], edge_weights[edges.size()]});
  }

  Topology graph;
  graph.kind = MPI_DIST_GRAPH;
  graph.is_weighted = weights != MPI_UNWEIGHTED;
  for (const GraphEdge& edge : exchange_edges(parent, edges)) {
    if (edge.destination == parent.rank) {
      graph.sources.push_back(edge.source);
      if (graph.is_weighted) graph.source_weights.push_back(edge.weight);
    }
    if (edge.source == parent.rank) {
      graph.destinations.push_back(edge.destination);
      if (graph.is_weighted) graph.destination_weights.push_back(edge.weight);
    }
  }
  *comm_dist_graph = add_topology_comm(parent, parent.size, std::move(graph));
}

void dist_graph_create_adjacent(MPI_Comm comm_old, int indegree, const int* sources, const int* sourceweights,
                                int outdegree, const int* destinations, const int* destweights, MPI_Info info,
                                int /*reorder*/, MPI_Comm* comm_dist_graph) {
  Comm& parent = get_comm(comm_old);
  check_info(info);
  checked_neighbors(sources, indegree, "sources", parent.size, /*allow_null=*/true);
  checked_neighbors(destinations, outdegree, "destinations", parent.size, /*allow_null=*/true);
  Topology graph;
  graph.kind = MPI_DIST_GRAPH;
  graph.sources.assign(sources, sources + indegree);
  graph.destinations.assign(destinations, destinations + outdegree);
  graph.source_weights = checked_weights(sourceweights, indegree, "sourceweights");
  graph.destination_weights = checked_weights(destweights, outdegree, "destweights");
  graph.is_weighted = sourceweights != MPI_UNWEIGHTED && destweights != MPI_UNWEIGHTED;
  if (!graph.is_weighted && !(graph.source_weights.empty() && graph.destination_weights.empty()))
    fail(MPI_ERR_ARG, "only one of sourceweights and destweights is MPI_UNWEIGHTED");
  *comm_dist_graph = add_topology_comm(parent, parent.size, std::move(graph));
}

void dist_graph_neighbors_count(MPI_Comm comm, int* indegree, int* outdegree, int* weighted) {
  const Topology& graph = topology_of(get_comm(comm), MPI_DIST_GRAPH);
  *indegree = static_cast<int>(graph.sources.size());
  *outdegree = static_cast<int>(graph.destinations.size());
  *weighted = graph.is_weighted ? 1 : 0;
}

void dist_graph_neighbors(MPI_Comm comm, int maxindegree, int* sources, int* sourceweights, int maxoutdegree,
                          int* destinations, int* destweights) {
  const Topology& graph = topology_of(get_comm(comm), MPI_DIST_GRAPH);
  store_prefix(graph.sources, sources, maxindegree, "sources");
  store_prefix(graph.destinations, destinations, maxoutdegree, "destinations");
  store_weights(graph.source_weights, sourceweights, maxindegree, "sourceweights");
  store_weights(graph.destination_weights, destweights, maxoutdegree, "destweights");
}

}  // namespace troupe::mpi

// NOLINTBEGIN(readability-identifier-naming)
int* const MPI_UNWEIGHTED = &troupe::mpi::unweighted_marker;
int* const MPI_WEIGHTS_EMPTY = &troupe::mpi::empty_weights_marker;
// NOLINTEND(readability-identifier-naming)
