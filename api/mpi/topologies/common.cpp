#include "topologies/common.hpp"

#include "topologies/functions.hpp"

namespace troupe::mpi {
namespace {

const char* topology_name(int kind) {
  if (kind == MPI_CART) return "Cartesian";
  return kind == MPI_GRAPH ? "graph" : "distributed graph";
}

}  // namespace

const Topology& topology_of(const Comm& comm, int kind) {
  if (!comm.topology) fail(MPI_ERR_TOPOLOGY, "the communicator has no {} topology", topology_name(kind));
  if (comm.topology->kind != kind)
    fail(MPI_ERR_TOPOLOGY, "the communicator has a {} topology, not a {} one",
         topology_name(comm.topology->kind), topology_name(kind));
  return *comm.topology;
}

MPI_Comm add_topology_comm(Comm& parent, int size, Topology topology) {
  return split_comm(parent, parent.rank < size ? 0 : MPI_UNDEFINED, parent.rank,
                    std::make_shared<const Topology>(std::move(topology)));
}

std::span<const int> checked_neighbors(const int* ranks, MPI_Count length, const char* name, int size,
                                       bool allow_null) {
  const auto neighbors = checked_array(ranks, length, name);
  for (std::size_t i = 0; i < neighbors.size(); ++i) {
    if (allow_null && neighbors[i] == MPI_PROC_NULL) continue;
    if (neighbors[i] < 0 || neighbors[i] >= size)
      fail(MPI_ERR_RANK, "{}[{}] is {}, but the ranks are 0 to {}", name, i, neighbors[i], size - 1);
  }
  return neighbors;
}

void store_prefix(std::span<const int> values, int* array, int capacity, const char* name) {
  const auto places = checked_array(array, std::min<MPI_Count>(capacity, std::ssize(values)), name);
  std::ranges::copy(values.first(places.size()), places.begin());
}

void topo_test(MPI_Comm comm, int* status) {
  const auto& topology = get_comm(comm).topology;
  *status = topology ? topology->kind : MPI_UNDEFINED;
}

}  // namespace troupe::mpi
