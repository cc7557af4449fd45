// The collectives that only move data, and whose blocks may differ in size and lie anywhere.
#include "collectives/exchange.hpp"
#include "collectives/functions.hpp"

namespace troupe::mpi {
namespace {

// The blocks as the engine takes them: one range of bytes, and the place of each block in it.
struct PartitionedBytes {
  [[nodiscard]] std::span<std::byte> part(int rank) const {
    return bytes.subspan(parts.offsets[rank], parts.counts[rank]);
  }

  std::span<std::byte> bytes;
  Partition parts;
};

// Describes the program's own memory, unless a block has to be packed.
std::optional<PartitionedBytes> where_they_lie(const Blocks& blocks) {
  std::uintptr_t low = UINTPTR_MAX;
  std::uintptr_t high = 0;
  const auto start_of = [](const Region& block) {
    return reinterpret_cast<std::uintptr_t>(block.first_byte());
  };
  for (const Region& block : blocks) {
    if (block.bytes() == 0) continue;
    if (!block.type->is_dense) return std::nullopt;
    low = std::min(low, start_of(block));
    high = std::max(high, start_of(block) + block.bytes());
  }
  PartitionedBytes result;
  if (low < high) result.bytes = {reinterpret_cast<std::byte*>(low), high - low};
  result.parts.counts.reserve(blocks.size());
  result.parts.offsets.reserve(blocks.size());
  for (const Region& block : blocks) {
    result.parts.counts.push_back(block.bytes());
    result.parts.offsets.push_back(block.bytes() > 0 ? start_of(block) - low : 0);
  }
  return result;
}

PartitionedBytes stage_blocks(Operation& operation, const Blocks& blocks) {
  PartitionedBytes result;
  std::size_t end = 0;
  for (const Region& block : blocks) {
    result.parts.counts.push_back(block.bytes());
    result.parts.offsets.push_back(std::exchange(end, end + block.bytes()));
  }
  result.bytes = operation.staging().allocate(end);
  return result;
}

// The engine refuses an input that lies within its output's range, but MPI lets one lie in the gaps between
// blocks.
PartitionedBytes input_blocks(Operation& operation, const Blocks& blocks, std::span<const std::byte> output) {
  std::optional<PartitionedBytes> own = where_they_lie(blocks);
  if (own && !ranges_overlap(own->bytes, output)) return std::move(*own);
  PartitionedBytes staged = stage_blocks(operation, blocks);
  for (int rank = 0; rank < std::ssize(blocks); ++rank) {
    const Region& block = blocks[rank];
    if (block.bytes() > 0) block.type->pack(block.address, block.count, staged.part(rank).data());
  }
  return staged;
}

PartitionedBytes staged_output_blocks(Operation& operation, const Blocks& blocks) {
  PartitionedBytes staged = stage_blocks(operation, blocks);
  for (int rank = 0; rank < std::ssize(blocks); ++rank)
    operation.staging().unpack_later(staged.part(rank), blocks[rank]);
  return staged;
}

PartitionedBytes output_blocks(Operation& operation, const Blocks& blocks) {
  std::optional<PartitionedBytes> own = where_they_lie(blocks);
  return own ? std::move(*own) : staged_output_blocks(operation, blocks);
}

// The output of a gather from `in`, which in place is this rank's part of it.
PartitionedBytes gathered_blocks(Operation& operation, const Blocks& blocks, std::span<const std::byte> in,
                                 int rank) {
  PartitionedBytes out = output_blocks(operation, blocks);
  return ranges_overlap(in, out.bytes) && in.data() != out.part(rank).data()
             ? staged_output_blocks(operation, blocks)
             : out;
}

Operation start_gatherv(const Exchange& exchange, Comm& comm) {
  Operation operation;
  const std::span<std::byte> in = operation.input(exchange.sent.front());
  const PartitionedBytes out = gathered_blocks(operation, exchange.received, in, comm.rank);
  operation.done = comm.engine.gatherv(in, out.bytes, out.parts, exchange.root);
  return operation;
}

Operation start_all_gatherv(const Exchange& exchange, Comm& comm) {
  Operation operation;
  const std::span<std::byte> in = operation.input(exchange.sent.front());
  const PartitionedBytes out = gathered_blocks(operation, exchange.received, in, comm.rank);
  operation.done = comm.engine.all_gatherv(in, out.bytes, out.parts);
  return operation;
}

// With MPI_IN_PLACE, the root receives no block.
Operation start_scatterv(const Exchange& exchange, Comm& comm) {
  const bool in_place = exchange.received.empty();
  Operation operation;
  const std::span<std::byte> out =
      in_place ? std::span<std::byte>() : operation.output(exchange.received.front());
  const PartitionedBytes in = input_blocks(operation, exchange.sent, out);
  operation.done =
      comm.engine.scatterv(in.bytes, in.parts, in_place ? in.part(comm.rank) : out, exchange.root);
  return operation;
}

// With MPI_IN_PLACE, the blocks to send are the received ones, and `sent` is empty.
Operation start_all_to_all(const Exchange& exchange, Comm& comm) {
  const bool in_place = exchange.sent.empty();
  Operation operation;
  PartitionedBytes out = output_blocks(operation, exchange.received);
  const PartitionedBytes in = in_place ? input_blocks(operation, exchange.received, {})
                                       : input_blocks(operation, exchange.sent, out.bytes);
  // Blocks at absolute addresses may be so far apart that even a copy of the input lies between them.
  if (!in_place && ranges_overlap(in.bytes, out.bytes))
    out = staged_output_blocks(operation, exchange.received);
  operation.done = comm.engine.all_to_allv(in.bytes, in.parts, out.bytes, out.parts);
  return operation;
}

// `Datatypes` is one handle in MPI_Alltoallv, and an array in MPI_Alltoallw.
template <class Datatypes>
Exchange all_to_all_exchange(const void* sendbuf, Counts sendcounts, Counts sdispls, Datatypes sendtypes,
                             void* recvbuf, Counts recvcounts, Counts rdispls, Datatypes recvtypes,
                             MPI_Comm comm) {
  const int size = get_comm(comm).size;
  return {start_all_to_all,
          blocks_of(sendbuf, sendcounts, sdispls, sendtypes, sendbuf == MPI_IN_PLACE ? 0 : size),
          blocks_of(recvbuf, recvcounts, rdispls, recvtypes, size)};
}

}  // namespace

Exchange gatherv(const void* sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void* recvbuf,
                 Counts recvcounts, Counts displs, MPI_Datatype recvtype, int root, MPI_Comm comm) {
  const Comm& group = get_comm(comm);
  const bool is_root = group.is_root(root);
  Blocks all = blocks_of(recvbuf, recvcounts, displs, recvtype, is_root ? group.size : 0);
  const Region own = is_root && sendbuf == MPI_IN_PLACE ? all[root] : region_of(sendbuf, sendcount, sendtype);
  return {start_gatherv, {own}, std::move(all), root};
}

Exchange allgatherv(const void* sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void* recvbuf,
                    Counts recvcounts, Counts displs, MPI_Datatype recvtype, MPI_Comm comm) {
  const Comm& group = get_comm(comm);
  Blocks all = blocks_of(recvbuf, recvcounts, displs, recvtype, group.size);
  const Region own = sendbuf == MPI_IN_PLACE ? all[group.rank] : region_of(sendbuf, sendcount, sendtype);
  return {start_all_gatherv, {own}, std::move(all)};
}

Exchange scatterv(const void* sendbuf, Counts sendcounts, Counts displs, MPI_Datatype sendtype, void* recvbuf,
                  MPI_Count recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm) {
  const Comm& group = get_comm(comm);
  const bool is_root = group.is_root(root);
  return {start_scatterv, blocks_of(sendbuf, sendcounts, displs, sendtype, is_root ? group.size : 0),
          is_root && recvbuf == MPI_IN_PLACE ? Blocks() : Blocks{region_of(recvbuf, recvcount, recvtype)},
          root};
}

Exchange alltoallv(const void* sendbuf, Counts sendcounts, Counts sdispls, MPI_Datatype sendtype,
                   void* recvbuf, Counts recvcounts, Counts rdispls, MPI_Datatype recvtype, MPI_Comm comm) {
  return all_to_all_exchange(sendbuf, sendcounts, sdispls, sendtype, recvbuf, recvcounts, rdispls, recvtype,
                             comm);
}

Exchange alltoallw(const void* sendbuf, Counts sendcounts, Counts sdispls, const MPI_Datatype* sendtypes,
                   void* recvbuf, Counts recvcounts, Counts rdispls, const MPI_Datatype* recvtypes,
                   MPI_Comm comm) {
  return all_to_all_exchange(sendbuf, sendcounts, sdispls, sendtypes, recvbuf, recvcounts, rdispls, recvtypes,
                             comm);
}

}  // namespace troupe::mpi
