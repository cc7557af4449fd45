// The collectives that only move data, and whose blocks may differ in size and lie anywhere.
#include "collectives/blocks.hpp"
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
bool ranges_overlap(std::span<const std::byte> one, std::span<const std::byte> other) {
  return std::less()(one.data(), other.data() + other.size()) &&
         std::less()(other.data(), one.data() + one.size());
}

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

PartitionedBytes output_blocks(Operation& operation, const Blocks& blocks) {
  if (std::optional<PartitionedBytes> own = where_they_lie(blocks)) return std::move(*own);
  PartitionedBytes staged = stage_blocks(operation, blocks);
  for (int rank = 0; rank < std::ssize(blocks); ++rank)
    operation.staging().unpack_later(staged.part(rank), blocks[rank]);
  return staged;
}

// Starts a gather of `blocks` through `call`, which takes the input and the output.
template <class Call>
Operation start_gathering(const void* sendbuf, MPI_Count sendcount, MPI_Datatype sendtype,
                          const Blocks& blocks, int rank, Call call) {
  const Region own = sendbuf == MPI_IN_PLACE ? blocks[rank] : region_of(sendbuf, sendcount, sendtype);
  Operation operation;
  const PartitionedBytes out = output_blocks(operation, blocks);
  std::span<std::byte> in = operation.input(own);
  if (in.data() != out.part(rank).data() && ranges_overlap(in, out.bytes)) in = operation.staging().pack(own);
  operation.done = call(in, out);
  return operation;
}

// With MPI_IN_PLACE, `sent` is empty.
Operation start_all_to_all(const Blocks& sent, const Blocks& received, Comm& comm) {
  Operation operation;
  const PartitionedBytes out = output_blocks(operation, received);
  const PartitionedBytes in =
      sent.empty() ? input_blocks(operation, received, {}) : input_blocks(operation, sent, out.bytes);
  operation.done = comm.engine.all_to_allv(in.bytes, in.parts, out.bytes, out.parts);
  return operation;
}

template <class Datatypes>
Blocks sent_blocks(const void* sendbuf, Counts counts, Counts displacements, Datatypes datatypes,
                   const Comm& comm) {
  return sendbuf == MPI_IN_PLACE ? Blocks() : blocks_of(sendbuf, counts, displacements, datatypes, comm.size);
}

}  // namespace

Operation gatherv(const void* sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void* recvbuf,
                  Counts recvcounts, Counts displs, MPI_Datatype recvtype, int root, MPI_Comm comm) {
  Comm& group = get_comm(comm);
  if (group.checked_rank(root, "root", MPI_ERR_ROOT) == group.rank) {
    return start_gathering(sendbuf, sendcount, sendtype,
                           blocks_of(recvbuf, recvcounts, displs, recvtype, group.size), root,
                           [&](std::span<std::byte> in, const PartitionedBytes& out) {
                             return group.engine.gatherv(in, out.bytes, out.parts, root);
                           });
  }
  Operation operation;
  operation.done =
      group.engine.gatherv(operation.input(region_of(sendbuf, sendcount, sendtype)), {}, {}, root);
  return operation;
}

Operation allgatherv(const void* sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void* recvbuf,
                     Counts recvcounts, Counts displs, MPI_Datatype recvtype, MPI_Comm comm) {
  Comm& group = get_comm(comm);
  return start_gathering(sendbuf, sendcount, sendtype,
                         blocks_of(recvbuf, recvcounts, displs, recvtype, group.size), group.rank,
                         [&](std::span<std::byte> in, const PartitionedBytes& out) {
                           return group.engine.all_gatherv(in, out.bytes, out.parts);
                         });
}

Operation scatterv(const void* sendbuf, Counts sendcounts, Counts displs, MPI_Datatype sendtype,
                   void* recvbuf, MPI_Count recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm) {
  Comm& group = get_comm(comm);
  const bool is_root = group.checked_rank(root, "root", MPI_ERR_ROOT) == group.rank;
  const bool in_place = is_root && recvbuf == MPI_IN_PLACE;
  Operation operation;
  const std::span<std::byte> out =
      in_place ? std::span<std::byte>() : operation.output(region_of(recvbuf, recvcount, recvtype));
  const PartitionedBytes in =
      is_root ? input_blocks(operation, blocks_of(sendbuf, sendcounts, displs, sendtype, group.size), out)
              : PartitionedBytes();
  operation.done = group.engine.scatterv(in.bytes, in.parts, in_place ? in.part(root) : out, root);
  return operation;
}

Operation alltoallv(const void* sendbuf, Counts sendcounts, Counts sdispls, MPI_Datatype sendtype,
                    void* recvbuf, Counts recvcounts, Counts rdispls, MPI_Datatype recvtype, MPI_Comm comm) {
  Comm& group = get_comm(comm);
  return start_all_to_all(sent_blocks(sendbuf, sendcounts, sdispls, sendtype, group),
                          blocks_of(recvbuf, recvcounts, rdispls, recvtype, group.size), group);
}

Operation alltoallw(const void* sendbuf, Counts sendcounts, Counts sdispls, const MPI_Datatype* sendtypes,
                    void* recvbuf, Counts recvcounts, Counts rdispls, const MPI_Datatype* recvtypes,
                    MPI_Comm comm) {
  Comm& group = get_comm(comm);
  return start_all_to_all(sent_blocks(sendbuf, sendcounts, sdispls, sendtypes, group),
                          blocks_of(recvbuf, recvcounts, rdispls, recvtypes, group.size), group);
}

void alltoallw_init(const void* sendbuf, Counts sendcounts, Counts sdispls, const MPI_Datatype* sendtypes,
                    void* recvbuf, Counts recvcounts, Counts rdispls, const MPI_Datatype* recvtypes,
                    MPI_Comm comm, MPI_Info /*info*/, MPI_Request* request) {
  const Comm& group = get_comm(comm);
  *request = add_persistent_exchange(comm, sent_blocks(sendbuf, sendcounts, sdispls, sendtypes, group),
                                     blocks_of(recvbuf, recvcounts, rdispls, recvtypes, group.size),
                                     start_all_to_all);
}

}  // namespace troupe::mpi
