// HCCL's collectives, sends and receives. Troupe sees their arguments only when the stream runs them, which
// is too late to return an error, so the arguments are checked here first.
#include <algorithm>
#include <span>

#include "element_type.hpp"
#include "group.hpp"
#include "remote_memory.hpp"

namespace troupe::hccl {
namespace {

// A buffer with a part for each rank.
struct PartitionedBuffer {
  View whole;
  Partition parts;
};

// Returns a view of a buffer, which must not be a proxy address for another rank's memory.
View own_memory(const ElementType& elements, const void* data, const char* name, std::size_t units) {
  if (ProxyRange::locate(data, 0, name))
    throw_invalid(name, " is another rank's, which only the Hcomm primitives reach");
  return elements.view(data, name, units);
}

void require_disjoint_or_in_place(View part, View whole, std::size_t offset = 0) {
  const std::uint64_t start = as_number(part.data());
  const std::uint64_t base = as_number(whole.data());
  const bool overlap = std::max(start, base) < std::min(start + part.bytes(), base + whole.bytes());
  if (overlap && start != base + offset * size_of(whole.type()))
    throw_invalid("sendBuf and recvBuf overlap, but are not laid out for the call to work in place");
}

void require_disjoint(const Partition& parts) {
  std::multimap<std::size_t, std::size_t> by_offset;
  for (std::size_t i = 0; i < parts.counts.size(); ++i) {
    if (parts.counts[i] > 0) by_offset.emplace(parts.offsets[i], parts.counts[i]);
  }
  std::size_t end = 0;
  for (const auto& [offset, count] : by_offset) {
    if (offset < std::exchange(end, offset + count)) throw_invalid("the parts of recvBuf overlap");
  }
}

// Checks one C call's arguments, and issues its operation.
class CallBuilder {
 public:
  CallBuilder(const char* name, HcclComm handle, aclrtStream stream, HcclDataType type)
      : comm(Comm::find(handle)), elements(type), name_(name), stream_(find_stream(stream)) {}

  [[nodiscard]] View single(const void* data, const char* name, std::uint64_t count) const {
    return own_memory(elements, data, name, elements.units(count));
  }

  // Returns a buffer with `count` elements for each rank. `own` is the call's other buffer, which may overlap
  // only as this rank's part.
  [[nodiscard]] View per_rank(const void* data, const char* name, std::uint64_t count, View own) const {
    const View whole = own_memory(elements, data, name, elements.units(count, comm->size));
    require_disjoint_or_in_place(own, whole, own.count() * comm->rank);
    return whole;
  }

  // If `displacements` is null, each part follows the one before. Rank i's count is `counts[i * stride]`.
  [[nodiscard]] PartitionedBuffer partitioned(const void* data, const char* name, const void* counts,
                                              const void* displacements, std::size_t stride = 1) const {
    Partition parts{};
    std::uint64_t extent = 0;
    for (int rank = 0; rank < comm->size; ++rank) {
      const std::uint64_t count = static_cast<const std::uint64_t*>(counts)[rank * stride];
      const std::uint64_t offset =
          displacements == nullptr ? extent : static_cast<const std::uint64_t*>(displacements)[rank];
      parts.counts.push_back(elements.units(count));
      parts.offsets.push_back(count == 0 ? 0 : elements.units(offset));
      if (count > 0) extent = std::max(extent, offset + count);
    }
    return {single(data, name, extent), std::move(parts)};
  }

  void require_own_part(View own, const char* name, const PartitionedBuffer& all) const {
    if (own.count() != all.parts.counts[comm->rank])
      throw_invalid(name, " is not this rank's entry among the counts");
    require_disjoint_or_in_place(own, all.whole, all.parts.offsets[comm->rank]);
  }

  using Start = std::function<Future<void>(Communicator&, const CallOptions&)>;

  void collective(OperationFamily family, Start start, std::size_t bytes = 0) const {
    const CallOptions options{comm->settings.exec_timeout,
                              comm->settings.algorithm(family, bytes, comm->size), elements.type_name};
    issue({name_, comm, stream_,
           [&world = comm->world, options, start = std::move(start), order = comm->next_start_order()] {
             const auto future =
                 std::make_shared<Future<void>>(order->run_in_order([&] { return start(world, options); }));
             return [future] { future->get(); };
           }});
  }

  void exchange(const PartitionedBuffer& in, const PartitionedBuffer& out) const {
    if (in.parts.counts[comm->rank] != out.parts.counts[comm->rank])
      throw_invalid("this rank sends itself another count than it receives from itself");
    require_disjoint(out.parts);
    require_disjoint_or_in_place(in.whole, out.whole);
    if (in.whole.data() == out.whole.data() && in.whole.count() > 0 && out.whole.count() > 0 &&
        (in.parts.counts != out.parts.counts || in.parts.offsets != out.parts.offsets))
      throw_invalid("sendBuf and recvBuf are one buffer, so their parts must be the same");
    collective(OperationFamily::all_to_all, [=](Communicator& world, const CallOptions& options) {
      return world.all_to_allv(in.whole, in.parts, out.whole, out.parts, options);
    });
  }

  // Issues sends and receives. Troupe lets a small send finish before it is received, but HCCL does not. So
  // each send also waits for a message from the receiver, and a program that would deadlock on HCCL does so
  // here too.
  void transfer(std::span<const HcclSendRecvItem> items) const {
    std::vector<Transfer> transfers;
    std::vector<std::size_t> expected;
    std::set<Sequence> sequences;
    for (const HcclSendRecvItem& item : items) {
      const ElementType own(item.dataType);
      const View buffer = own_memory(own, item.buf, "the buffer", own.units(item.count));
      const int peer = comm->checked_rank("the peer's rank", item.remoteRank);
      check_range("sendRecvType", item.sendRecvType, HCCL_SEND, HCCL_RECV);
      if (peer == comm->rank && items.size() == 1 && !in_group())
        throw_invalid("rank ", peer, " is its own peer, which works only in a batch or a group");
      const bool sends = item.sendRecvType == HCCL_SEND;
      transfers.emplace_back(sends ? Recv{{}, peer, tag::ready_to_receive}
                                   : Recv{buffer, peer, tag::data, own.type_name});
      transfers.emplace_back(sends ? Send{buffer, peer, tag::data, own.type_name}
                                   : Send{{}, peer, tag::ready_to_receive});
      expected.push_back(sends ? 0 : buffer.count());
      sequences.insert({sends ? Sequence::Kind::sends : Sequence::Kind::receives, peer});
    }
    const auto start = [&owner = *comm, transfers, expected, order = comm->next_start_order(sequences)] {
      const auto future = std::make_shared<Future<std::vector<Received>>>(
          order->run_in_order([&] { return owner.world.batch(transfers, {owner.settings.exec_timeout}); }));
      return [future, expected] {
        for (std::size_t i = 0; const Received& got : future->get()) {
          if (got.count != expected[i])
            throw_invalid("rank ", got.source, " sent ", got.count, " elements to a receive of ",
                          expected[i]);
          ++i;
        }
      };
    };
    issue({name_, comm, stream_, start, true});
  }

  const std::shared_ptr<Comm> comm;
  const ElementType elements;

 private:
  const char* name_;
  std::shared_ptr<Stream> stream_;
};

template <class Body>
HcclResult operation_call(const char* name, HcclComm comm, aclrtStream stream, HcclDataType type,
                          const Body& body) noexcept {
  return guarded(name, [&] { body(CallBuilder(name, comm, stream, type)); });
}

void require_same(HcclDataType sent, HcclDataType received) {
  if (sent != received) throw_invalid("sendType is ", sent, ", but recvType is ", received);
}

constexpr HcclDataType untyped = HCCL_DATA_TYPE_UINT8;

}  // namespace
}  // namespace troupe::hccl

using namespace troupe;
using namespace troupe::hccl;

HcclResult HcclBarrier(HcclComm comm, aclrtStream stream) {
  return operation_call(__func__, comm, stream, untyped, [](const CallBuilder& call) {
    call.collective(OperationFamily::other,
                    [](auto& world, auto& options) { return world.barrier(options); });
  });
}

HcclResult HcclAllReduce(void* send, void* recv, uint64_t count, HcclDataType type, HcclReduceOp op,
                         HcclComm comm, aclrtStream stream) {
  return operation_call(__func__, comm, stream, type, [&](const CallBuilder& call) {
    const View in = call.single(send, "sendBuf", count);
    const View out = call.single(recv, "recvBuf", count);
    require_disjoint_or_in_place(in, out);
    call.collective(OperationFamily::all_reduce,
                    [=, reduce_op = call.elements.op(op)](auto& world, auto& options) {
                      return world.all_reduce(in, out, reduce_op, options);
                    });
  });
}

HcclResult HcclReduce(void* send, void* recv, uint64_t count, HcclDataType type, HcclReduceOp op,
                      uint32_t root, HcclComm comm, aclrtStream stream) {
  return operation_call(__func__, comm, stream, type, [&](const CallBuilder& call) {
    const int target = call.comm->checked_rank("root", root);
    const View in = call.single(send, "sendBuf", count);
    const View out = call.single(recv, "recvBuf", target == call.comm->rank ? count : 0);
    require_disjoint_or_in_place(in, out);
    call.collective(OperationFamily::reduce,
                    [=, reduce_op = call.elements.op(op)](auto& world, auto& options) {
                      return world.reduce(in, out, reduce_op, target, options);
                    });
  });
}

HcclResult HcclBroadcast(void* data, uint64_t count, HcclDataType type, uint32_t root, HcclComm comm,
                         aclrtStream stream) {
  return operation_call(__func__, comm, stream, type, [&](const CallBuilder& call) {
    const int source = call.comm->checked_rank("root", root);
    const View buffer = call.single(data, "buf", count);
    const auto start = [=](auto& world, auto& options) { return world.broadcast(buffer, source, options); };
    call.collective(OperationFamily::broadcast, start, buffer.bytes());
  });
}

HcclResult HcclReduceScatter(void* send, void* recv, uint64_t count, HcclDataType type, HcclReduceOp op,
                             HcclComm comm, aclrtStream stream) {
  return operation_call(__func__, comm, stream, type, [&](const CallBuilder& call) {
    const View out = call.single(recv, "recvBuf", count);
    const View in = call.per_rank(send, "sendBuf", count, out);
    call.collective(OperationFamily::reduce_scatter,
                    [=, reduce_op = call.elements.op(op)](auto& world, auto& options) {
                      return world.reduce_scatter(in, out, reduce_op, options);
                    });
  });
}

HcclResult HcclReduceScatterV(void* send, const void* counts, const void* displacements, void* recv,
                              uint64_t count, HcclDataType type, HcclReduceOp op, HcclComm comm,
                              aclrtStream stream) {
  return operation_call(__func__, comm, stream, type, [&](const CallBuilder& call) {
    const PartitionedBuffer in = call.partitioned(send, "sendBuf", required(counts, "sendCounts"),
                                                  required(displacements, "sendDispls"));
    const View out = call.single(recv, "recvBuf", count);
    call.require_own_part(out, "recvCount", in);
    call.collective(OperationFamily::reduce_scatter,
                    [=, reduce_op = call.elements.op(op)](auto& world, auto& options) {
                      return world.reduce_scatterv(in.whole, in.parts, out, reduce_op, options);
                    });
  });
}

HcclResult HcclScatter(void* send, void* recv, uint64_t count, HcclDataType type, uint32_t root,
                       HcclComm comm, aclrtStream stream) {
  return operation_call(__func__, comm, stream, type, [&](const CallBuilder& call) {
    const int source = call.comm->checked_rank("root", root);
    const View out = call.single(recv, "recvBuf", count);
    const View in = call.per_rank(send, "sendBuf", source == call.comm->rank ? count : 0, out);
    call.collective(OperationFamily::scatter,
                    [=](auto& world, auto& options) { return world.scatter(in, out, source, options); });
  });
}

HcclResult HcclAllGather(void* send, void* recv, uint64_t count, HcclDataType type, HcclComm comm,
                         aclrtStream stream) {
  return operation_call(__func__, comm, stream, type, [&](const CallBuilder& call) {
    const View in = call.single(send, "sendBuf", count);
    const View out = call.per_rank(recv, "recvBuf", count, in);
    call.collective(OperationFamily::all_gather,
                    [=](auto& world, auto& options) { return world.all_gather(in, out, options); });
  });
}

HcclResult HcclAllGatherV(void* send, uint64_t count, void* recv, const void* counts,
                          const void* displacements, HcclDataType type, HcclComm comm, aclrtStream stream) {
  return operation_call(__func__, comm, stream, type, [&](const CallBuilder& call) {
    const View in = call.single(send, "sendBuf", count);
    const PartitionedBuffer out = call.partitioned(recv, "recvBuf", required(counts, "recvCounts"),
                                                   required(displacements, "recvDispls"));
    call.require_own_part(in, "sendCount", out);
    require_disjoint(out.parts);
    call.collective(OperationFamily::all_gather, [=](auto& world, auto& options) {
      return world.all_gatherv(in, out.whole, out.parts, options);
    });
  });
}

HcclResult HcclAlltoAll(const void* send, uint64_t count, HcclDataType type, const void* recv,
                        uint64_t recv_count, HcclDataType recv_type, HcclComm comm, aclrtStream stream) {
  return operation_call(__func__, comm, stream, type, [&](const CallBuilder& call) {
    require_same(type, recv_type);
    if (count != recv_count) throw_invalid("sendCount is ", count, ", but recvCount is ", recv_count);
    const View in = call.per_rank(send, "sendBuf", count, {});
    const View out = call.per_rank(recv, "recvBuf", count, {});
    require_disjoint_or_in_place(in, out);
    call.collective(OperationFamily::all_to_all,
                    [=](auto& world, auto& options) { return world.all_to_all(in, out, options); });
  });
}

HcclResult HcclAlltoAllV(const void* send, const void* send_counts, const void* send_displacements,
                         HcclDataType type, const void* recv, const void* recv_counts,
                         const void* recv_displacements, HcclDataType recv_type, HcclComm comm,
                         aclrtStream stream) {
  return operation_call(__func__, comm, stream, type, [&](const CallBuilder& call) {
    require_same(type, recv_type);
    call.exchange(call.partitioned(send, "sendBuf", required(send_counts, "sendCounts"),
                                   required(send_displacements, "sdispls")),
                  call.partitioned(recv, "recvBuf", required(recv_counts, "recvCounts"),
                                   required(recv_displacements, "rdispls")));
  });
}

HcclResult HcclAlltoAllVC(const void* send, const void* matrix, HcclDataType type, const void* recv,
                          HcclDataType recv_type, HcclComm comm, aclrtStream stream) {
  return operation_call(__func__, comm, stream, type, [&](const CallBuilder& call) {
    require_same(type, recv_type);
    const auto* const counts = static_cast<const uint64_t*>(required(matrix, "sendCountMatrix"));
    const std::size_t size = call.comm->size;
    call.exchange(call.partitioned(send, "sendBuf", counts + call.comm->rank * size, nullptr),
                  call.partitioned(recv, "recvBuf", counts + call.comm->rank, nullptr, size));
  });
}

HcclResult HcclSend(void* buffer, uint64_t count, HcclDataType type, uint32_t peer, HcclComm comm,
                    aclrtStream stream) {
  const HcclSendRecvItem item{HCCL_SEND, buffer, count, type, peer};
  return operation_call(__func__, comm, stream, type,
                        [&](const CallBuilder& call) { call.transfer({&item, 1}); });
}

HcclResult HcclRecv(void* buffer, uint64_t count, HcclDataType type, uint32_t peer, HcclComm comm,
                    aclrtStream stream) {
  const HcclSendRecvItem item{HCCL_RECV, buffer, count, type, peer};
  return operation_call(__func__, comm, stream, type,
                        [&](const CallBuilder& call) { call.transfer({&item, 1}); });
}

HcclResult HcclBatchSendRecv(HcclSendRecvItem* items, uint32_t count, HcclComm comm, aclrtStream stream) {
  return operation_call(__func__, comm, stream, untyped, [&](const CallBuilder& call) {
    if (count > 0) call.transfer({required(items, "sendRecvInfo"), count});
  });
}
