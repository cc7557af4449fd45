// The collectives that only move data, and the same amount for each rank.
#include "collectives/functions.hpp"
#include "requests/request.hpp"

namespace troupe::mpi {
namespace {

// The engine takes a block within the whole buffer only if it is this rank's own. Programs also pass one
// array for both buffers without MPI_IN_PLACE, which other libraries accept.
bool is_misplaced(std::span<const std::byte> block, std::span<const std::byte> all, const Comm& comm) {
  return ranges_overlap(block, all) && block.data() != all.data() + comm.rank * block.size();
}

// This rank's block of a gather into `all`, whose packed bytes are `out`.
std::span<std::byte> gathered_block(Operation& operation, const void* sendbuf, MPI_Count sendcount,
                                    MPI_Datatype sendtype, const Region& all, std::span<const std::byte> out,
                                    const Comm& comm) {
  const Region own =
      sendbuf == MPI_IN_PLACE ? all.part(comm.rank, comm.size) : region_of(sendbuf, sendcount, sendtype);
  const std::span<std::byte> in = operation.input(own);
  return is_misplaced(in, out, comm) ? operation.staging().pack(own) : in;
}

// This rank's block of a scatter from `in`, which is empty except on the root.
std::span<std::byte> scattered_block(Operation& operation, const Region& own, std::span<const std::byte> in,
                                     const Comm& comm) {
  const std::span<std::byte> out = operation.output(own);
  return is_misplaced(out, in, comm) ? operation.staged_output(own) : out;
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
  const std::span<std::byte> out = operation.output(all);
  operation.done = group.engine.gather(
      gathered_block(operation, sendbuf, sendcount, sendtype, all, out, group), out, root);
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
  const std::span<std::byte> own =
      is_root && recvbuf == MPI_IN_PLACE
          ? all.subspan(root * bytes, bytes)
          : scattered_block(operation, region_of(recvbuf, recvcount, recvtype), all, group);
  operation.done = group.engine.scatter(all, own, root);
  return operation;
}

[[gnu::flatten]] Operation allgather(const void* sendbuf, MPI_Count sendcount, MPI_Datatype sendtype,
                                     void* recvbuf, MPI_Count recvcount, MPI_Datatype recvtype,
                                     MPI_Comm comm) {
  Comm& group = get_comm(comm);
  const Region all = region_of(recvbuf, recvcount, recvtype, group.size);
  Operation operation;
  const std::span<std::byte> out = operation.output(all);
  operation.done =
      group.engine.all_gather(gathered_block(operation, sendbuf, sendcount, sendtype, all, out, group), out);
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
