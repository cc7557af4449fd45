// The collectives that combine the ranks' data.
#include <numeric>

#include "collectives/exchange.hpp"
#include "collectives/functions.hpp"

namespace troupe::mpi {
namespace {

// The arguments that all reductions have. With MPI_IN_PLACE, the input is in the receive buffer.
class Reduction {
 public:
  Reduction(const void* sendbuf, void* recvbuf, MPI_Count count, MPI_Datatype datatype, MPI_Op op,
            std::size_t blocks = 1)
      : Reduction(region_of(sendbuf == MPI_IN_PLACE ? recvbuf : sendbuf, count, datatype, blocks), op) {}
  Reduction(const Region& input, MPI_Op op)
      : whole(input),
        reducer(reducer_of(op, *whole.type)),
        is_programs_own_(!Handles<Op>::get(op).is_predefined) {}

  Buffer input(Operation& operation) const { return typed(operation.input(whole, alignment()), whole); }
  Buffer output(Operation& operation, const Region& region) const {
    return typed(operation.output(region, alignment()), region);
  }
  [[nodiscard]] Buffer typed(std::span<std::byte> packed, const Region& region) const {
    return {packed.data(), region.count * reducer.per_item, reducer.item};
  }

  // The engine runs an operator on its event loop, perhaps on another thread, where a slow one would also
  // stop this rank's heartbeats. So the program's own operators get there only if there is too much data to
  // collect. The engine cannot reduce large items at all.
  [[nodiscard]] bool combines_locally(const Comm& comm) const {
    constexpr std::size_t max_collected_bytes = 256U << 10;
    return is_programs_own_ && (whole.bytes() <= max_collected_bytes / comm.size ||
                                whole.type->size > UserOperator::max_item_bytes);
  }

  // Every rank collects all the inputs. When the call completes, it combines those of the first `ranks`
  // ranks, from item `first` on, into `result`. Ranks compare `call`, so that different calls still count as
  // a mismatch.
  [[gnu::noinline]] Operation gather_and_combine(std::string_view call, Comm& comm, int ranks,
                                                 std::size_t first, const Region& result) const {
    Operation operation;
    const std::size_t bytes = whole.bytes();
    const std::span<std::byte> all = operation.staging().allocate(bytes * comm.size);
    if (ranks > 0 && result.bytes() > 0) {
      std::byte* const total = all.data() + first * whole.type->size;
      operation.staging().run_later([=, user = reducer.op.user(), count = result.count] {
        for (int rank = 1; rank < ranks; ++rank) user->combine(total, total + rank * bytes, total, count);
      });
      operation.staging().unpack_later({total, result.bytes()}, result);
    }
    operation.done = comm.engine.all_gather(operation.input(whole), all, {.type_name = call});
    return operation;
  }

  const Region whole;
  const Reducer reducer;

 private:
  [[nodiscard]] std::size_t alignment() const { return size_of(reducer.item.element); }

  const bool is_programs_own_;
};

// In place, the result replaces the start of the input, and not this rank's part of it as it does in the
// engine.
Buffer scattered_output(Operation& operation, const Reduction& reduction, const Region& result) {
  return result.address == reduction.whole.address ? reduction.typed(operation.staged_output(result), result)
                                                   : reduction.output(operation, result);
}

// The blocks to send follow each other in memory.
Operation start_reduce_scatter(const Exchange& exchange, Comm& comm) {
  const Blocks& blocks = exchange.sent;
  const auto items_before = [&](int rank) {
    return std::transform_reduce(blocks.begin(), blocks.begin() + rank, std::size_t{0}, std::plus(),
                                 std::mem_fn(&Region::count));
  };
  const Reduction reduction(blocks.front().slice(0, items_before(comm.size)), exchange.op);
  const Region& result = exchange.received.front();
  if (reduction.combines_locally(comm))
    return reduction.gather_and_combine("MPI_Reduce_scatter", comm, comm.size, items_before(comm.rank),
                                        result);
  Partition parts;
  for (const Region& block : blocks) parts.counts.push_back(block.count * reduction.reducer.per_item);
  Operation operation;
  operation.done =
      comm.engine.reduce_scatterv(reduction.input(operation), parts,
                                  scattered_output(operation, reduction, result), reduction.reducer.op);
  return operation;
}

}  // namespace

[[gnu::flatten]] Operation allreduce(const void* sendbuf, void* recvbuf, MPI_Count count,
                                     MPI_Datatype datatype, MPI_Op op, MPI_Comm comm) {
  Comm& group = get_comm(comm);
  const Reduction reduction(sendbuf, recvbuf, count, datatype, op);
  const Region result = region_of(recvbuf, count, datatype);
  if (reduction.combines_locally(group))
    return reduction.gather_and_combine("MPI_Allreduce", group, group.size, 0, result);
  Operation operation;
  operation.done = group.engine.all_reduce(reduction.input(operation), reduction.output(operation, result),
                                           reduction.reducer.op);
  return operation;
}

Operation reduce(const void* sendbuf, void* recvbuf, MPI_Count count, MPI_Datatype datatype, MPI_Op op,
                 int root, MPI_Comm comm) {
  Comm& group = get_comm(comm);
  const bool is_root = group.is_root(root);
  const Reduction reduction(sendbuf, is_root ? recvbuf : MPI_IN_PLACE, count, datatype, op);
  const Region result = region_of(recvbuf, is_root ? count : 0, datatype);
  if (reduction.combines_locally(group))
    return reduction.gather_and_combine(fmt::format("MPI_Reduce to {}", root), group,
                                        is_root ? group.size : 0, 0, result);
  Operation operation;
  operation.done = group.engine.reduce(reduction.input(operation), reduction.output(operation, result),
                                       reduction.reducer.op, root);
  return operation;
}

Operation scan(const void* sendbuf, void* recvbuf, MPI_Count count, MPI_Datatype datatype, MPI_Op op,
               MPI_Comm comm) {
  Comm& group = get_comm(comm);
  const Reduction reduction(sendbuf, recvbuf, count, datatype, op);
  const Region result = region_of(recvbuf, count, datatype);
  if (reduction.combines_locally(group))
    return reduction.gather_and_combine("MPI_Scan", group, group.rank + 1, 0, result);
  Operation operation;
  operation.done = group.engine.scan(reduction.input(operation), reduction.output(operation, result),
                                     reduction.reducer.op);
  return operation;
}

// Rank 0 has no result, and may pass any receive buffer.
Operation exscan(const void* sendbuf, void* recvbuf, MPI_Count count, MPI_Datatype datatype, MPI_Op op,
                 MPI_Comm comm) {
  Comm& group = get_comm(comm);
  const Reduction reduction(sendbuf, recvbuf, count, datatype, op);
  const Region result = region_of(recvbuf, group.rank > 0 ? count : 0, datatype);
  if (reduction.combines_locally(group))
    return reduction.gather_and_combine("MPI_Exscan", group, group.rank, 0, result);
  Operation operation;
  const Buffer in = reduction.input(operation);
  operation.done = group.engine.exclusive_scan(in, group.rank > 0 ? reduction.output(operation, result) : in,
                                               reduction.reducer.op);
  return operation;
}

[[gnu::flatten]] Operation reduce_scatter_block(const void* sendbuf, void* recvbuf, MPI_Count recvcount,
                                                MPI_Datatype datatype, MPI_Op op, MPI_Comm comm) {
  Comm& group = get_comm(comm);
  const Reduction reduction(sendbuf, recvbuf, recvcount, datatype, op, group.size);
  const Region result = region_of(recvbuf, recvcount, datatype);
  if (reduction.combines_locally(group))
    return reduction.gather_and_combine("MPI_Reduce_scatter_block", group, group.size,
                                        group.rank * result.count, result);
  Operation operation;
  operation.done = group.engine.reduce_scatter(
      reduction.input(operation), scattered_output(operation, reduction, result), reduction.reducer.op);
  return operation;
}

Exchange reduce_scatter(const void* sendbuf, void* recvbuf, Counts recvcounts, MPI_Datatype datatype,
                        MPI_Op op, MPI_Comm comm) {
  const Comm& group = get_comm(comm);
  std::size_t total = 0;
  for (int rank = 0; rank < group.size; ++rank)
    total += checked_count(recvcounts[rank], "an entry of recvcounts");
  const Region whole =
      region_of(sendbuf == MPI_IN_PLACE ? recvbuf : sendbuf, static_cast<MPI_Count>(total), datatype);
  Blocks blocks;
  for (std::size_t first = 0; std::ssize(blocks) < group.size; first += blocks.back().count)
    blocks.push_back(whole.slice(first, recvcounts[blocks.size()]));
  return {
      start_reduce_scatter, std::move(blocks), {region_of(recvbuf, recvcounts[group.rank], datatype)}, 0, op};
}

void reduce_local(const void* inbuf, void* inoutbuf, MPI_Count count, MPI_Datatype datatype, MPI_Op op) {
  const Reduction left(region_of(inbuf, count, datatype), op);
  const Reduction right(region_of(inoutbuf, count, datatype), op);
  if (left.whole.bytes() == 0) return;
  Operation operation;
  const Buffer in = left.input(operation);
  const Buffer inout = right.input(operation);
  const Buffer out = right.output(operation, right.whole);
  if (const std::shared_ptr<const UserOperator>& user = left.reducer.op.user()) {
    user->combine(in.data(), inout.data(), out.data(), in.count());
  } else {
    combine(in, inout, out, left.reducer.op);
  }
  operation.wait();
}

}  // namespace troupe::mpi
