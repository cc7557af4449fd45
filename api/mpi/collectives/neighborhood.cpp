// The collectives in which each rank exchanges blocks with its neighbours in a topology. Each is a batch of
// messages.
#include "collectives/exchange.hpp"
#include "collectives/functions.hpp"

namespace troupe::mpi {
namespace {

const Topology& neighbors_of(MPI_Comm comm) {
  const std::shared_ptr<const Topology>& topology = get_comm(comm).topology;
  if (!topology) fail(MPI_ERR_TOPOLOGY, "the communicator has no topology");
  return *topology;
}

std::size_t in_degree(MPI_Comm comm) { return neighbors_of(comm).sources.size(); }
std::size_t out_degree(MPI_Comm comm) { return neighbors_of(comm).destinations.size(); }

Blocks equal_blocks(const void* buffer, MPI_Count count, MPI_Datatype datatype, std::size_t number) {
  Blocks blocks;
  for (std::size_t i = 0; i < number; ++i)
    blocks.push_back(region_of(buffer, count, datatype, number).part(i, number));
  return blocks;
}

// The same block for every destination.
Blocks repeated_block(const void* buffer, MPI_Count count, MPI_Datatype datatype, MPI_Comm comm) {
  return out_degree(comm) > 0 ? Blocks(out_degree(comm), region_of(buffer, count, datatype)) : Blocks();
}

Operation start_with_neighbors(const Exchange& exchange, Comm& comm) {
  const Blocks& sent = exchange.sent;
  const Blocks& received = exchange.received;
  const Topology& topology = *comm.topology;
  // In a periodic grid with a dimension of 1 or 2, one rank is both neighbours, so the tag gives the
  // direction. What a rank sends upwards arrives from below. In a graph, the blocks of repeated edges match
  // in their order.
  const bool is_grid = topology.kind == MPI_CART;
  Operation operation;
  std::vector<Transfer> transfers;
  for (int i = 0; i < std::ssize(received); ++i) {
    if (topology.sources[i] != MPI_PROC_NULL)
      transfers.emplace_back(
          Recv{operation.strided_output(received[i]), topology.sources[i], is_grid ? i ^ 1 : 0});
  }
  for (int i = 0; i < std::ssize(sent); ++i) {
    if (topology.destinations[i] != MPI_PROC_NULL)
      transfers.emplace_back(
          Send{operation.strided_input(sent[i]), topology.destinations[i], is_grid ? i : 0});
  }
  if (!transfers.empty()) operation.done = when_all(comm.neighbor_engine.batch(transfers));
  return operation;
}

}  // namespace

Operation neighbor_allgather(const void* sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void* recvbuf,
                             MPI_Count recvcount, MPI_Datatype recvtype, MPI_Comm comm) {
  return Exchange{start_with_neighbors, repeated_block(sendbuf, sendcount, sendtype, comm),
                  equal_blocks(recvbuf, recvcount, recvtype, in_degree(comm))}
      .start(get_comm(comm));
}

Exchange neighbor_allgatherv(const void* sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void* recvbuf,
                             Counts recvcounts, Counts displs, MPI_Datatype recvtype, MPI_Comm comm) {
  return {start_with_neighbors, repeated_block(sendbuf, sendcount, sendtype, comm),
          blocks_of(recvbuf, recvcounts, displs, recvtype, in_degree(comm))};
}

Operation neighbor_alltoall(const void* sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void* recvbuf,
                            MPI_Count recvcount, MPI_Datatype recvtype, MPI_Comm comm) {
  return Exchange{start_with_neighbors, equal_blocks(sendbuf, sendcount, sendtype, out_degree(comm)),
                  equal_blocks(recvbuf, recvcount, recvtype, in_degree(comm))}
      .start(get_comm(comm));
}

Exchange neighbor_alltoallv(const void* sendbuf, Counts sendcounts, Counts sdispls, MPI_Datatype sendtype,
                            void* recvbuf, Counts recvcounts, Counts rdispls, MPI_Datatype recvtype,
                            MPI_Comm comm) {
  return {start_with_neighbors, blocks_of(sendbuf, sendcounts, sdispls, sendtype, out_degree(comm)),
          blocks_of(recvbuf, recvcounts, rdispls, recvtype, in_degree(comm))};
}

Exchange neighbor_alltoallw(const void* sendbuf, Counts sendcounts, const MPI_Aint* sdispls,
                            const MPI_Datatype* sendtypes, void* recvbuf, Counts recvcounts,
                            const MPI_Aint* rdispls, const MPI_Datatype* recvtypes, MPI_Comm comm) {
  return {start_with_neighbors, blocks_of(sendbuf, sendcounts, sdispls, sendtypes, out_degree(comm)),
          blocks_of(recvbuf, recvcounts, rdispls, recvtypes, in_degree(comm))};
}

}  // namespace troupe::mpi
