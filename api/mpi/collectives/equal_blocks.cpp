// The collectives that only move data, and the same amount for each rank.
#include "collectives/functions.hpp"
#include "requests/request.hpp"

namespace troupe::mpi {
namespace {

// This rank's block of a gather, which with MPI_IN_PLACE is already among `all`.
Region gathered_block(const void* sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, const Region& all,
                      const Comm& comm) {
  return sendbuf == MPI_IN_PLACE ? all.part(comm.rank, comm.size) : region_of(sendbuf, sendcount, sendtype);
}

}  // namespace

Operation barrier(MPI_Comm comm) {
  Operation operation;
  operation.done = get_comm(comm).engine.barrier();
  return operation;
}

[[gnu::flatten]] Operation bcast(void* buffer, MPI_Count count, MPI_Datatype datatype, int root,
                                 MPI_Comm comm) {
  Comm& group = get_comm(comm);
  const bool is_root = group.is_root(root);
  const Region region = region_of(buffer, count, datatype);
  Operation operation;
  operation.done = group.engine.broadcast(operation.strided(region, !is_root), root);
  return operation;
}

Operation gather(const void* sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void* recvbuf,
                 MPI_Count recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm) {
  Comm& group = get_comm(comm);
  Operation operation;
  if (!group.is_root(root)) {
    operation.done = group.engine.gather(operation.input(region_of(sendbuf, sendcount, sendtype)), {}, root);
    return operation;
  }
  const Region all = region_of(recvbuf, recvcount, recvtype, group.size);
  operation.done = group.engine.gather(
      operation.input(gathered_block(sendbuf, sendcount, sendtype, all, group)), operation.output(all), root);
  return operation;
}

Operation scatter(const void* sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void* recvbuf,
                  MPI_Count recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm) {
  Comm& group = get_comm(comm);
  const bool is_root = group.is_root(root);
  Operation operation;
  const std::span<std::byte> all =
      is_root ? operation.input(region_of(sendbuf, sendcount, sendtype, group.size)) : std::span<std::byte>();
  const std::size_t bytes = all.size() / group.size;
  const std::span<std::byte> own = is_root && recvbuf == MPI_IN_PLACE
                                       ? all.subspan(root * bytes, bytes)
                                       : operation.output(region_of(recvbuf, recvcount, recvtype));
  operation.done = group.engine.scatter(all, own, root);
  return operation;
}

[[gnu::flatten]] Operation allgather(const void* sendbuf, MPI_Count sendcount, MPI_Datatype sendtype,
                                     void* recvbuf, MPI_Count recvcount, MPI_Datatype recvtype,
                                     MPI_Comm comm) {
  Comm& group = get_comm(comm);
  const Region all = region_of(recvbuf, recvcount, recvtype, group.size);
  Operation operation;
  operation.done = group.engine.all_gather(
      operation.input(gathered_block(sendbuf, sendcount, sendtype, all, group)), operation.output(all));
  return operation;
}

[[gnu::flatten]] Operation alltoall(const void* sendbuf, MPI_Count sendcount, MPI_Datatype sendtype,
                                    void* recvbuf, MPI_Count recvcount, MPI_Datatype recvtype,
                                    MPI_Comm comm) {
  Comm& group = get_comm(comm);
  const Region received = region_of(recvbuf, recvcount, recvtype, group.size);
  const Region sent =
      sendbuf == MPI_IN_PLACE ? received : region_of(sendbuf, sendcount, sendtype, group.size);
  Operation operation;
  operation.done = group.engine.all_to_all(operation.input(sent), operation.output(received));
  return operation;
}

}  // namespace troupe::mpi
