// The operations. Troupe sees their arguments only when the stream gets there, so they are checked here.
#include <algorithm>
#include <span>

#include "elements.hpp"
#include "group.hpp"
#include "remote_memory.hpp"

namespace troupe::hccl {
namespace {

// A buffer with a part for each rank.
struct Parted {
  View whole;
  Partition parts;
};

View own_memory(const Elements& elements, const void* data, const char* name, std::size_t units) {
  if (Shadow::locate(data, 0, name))
    refuse(name, " is another rank's, which only the Hcomm primitives reach");
  return elements.view(data, name, units);
}

void require_disjoint_or_in_place(View part, View whole, std::size_t offset = 0) {
  const std::uint64_t start = as_number(part.data());
  const std::uint64_t base = as_number(whole.data());
  const bool overlap = std::max(start, base) < std::min(start + part.bytes(), base + whole.bytes());
  if (overlap && start != base + offset * size_of(whole.type()))
    refuse("sendBuf and recvBuf overlap, but are not laid out for the call to work in place");
}

void require_disjoint(const Partition& parts) {
  std::multimap<std::size_t, std::size_t> by_offset;
  for (std::size_t i = 0; i < parts.counts.size(); ++i) {
    if (parts.counts[i] > 0) by_offset.emplace(parts.offsets[i], parts.counts[i]);
  }
  std::size_t end = 0;
  for (const auto& [offset, count] : by_offset) {
    if (offset < std::exchange(end, offset + count)) refuse("the parts of recvBuf overlap");
  }
}

class Call {
 public:
  Call(const char* name, HcclComm handle, aclrtStream stream, HcclDataType type)
      : comm(Comm::find(handle)), elements(type), name_(name), stream_(find_stream(stream)) {}

  [[nodiscard]] View single(const void* data, const char* name, std::uint64_t count) const {
    return own_memory(elements, data, name, elements.units(count));
  }

  // A buffer with a part like `own` for each rank.
  [[nodiscard]] View for_each(const void* data, const char* name, std::uint64_t count, View own) const {
    const View whole = own_memory(elements, data, name, elements.units(count, comm->size));
    require_disjoint_or_in_place(own, whole, own.count() * comm->rank);
    return whole;
  }

  // With no displacements, the parts lie end to end.
  [[nodiscard]] Parted parted(const void* data, const char* name, const void* counts,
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

  void require_own_part(View own, const char* name, const Parted& all) const {
    if (own.count() != all.parts.counts[comm->rank])
      refuse(name, " is not this rank's entry among the counts");
    require_disjoint_or_in_place(own, all.whole, all.parts.offsets[comm->rank]);
  }

  using Start = std::function<Future<void>(Communicator&, const CallOptions&)>;

  void collective(Family family, Start start, std::size_t bytes = 0) const {
    const CallOptions options{comm->settings.exec_timeout,
                              comm->settings.algorithm(family, bytes, comm->size), elements.type_name};
    issue({name_, comm, stream_,
           [&world = comm->world, options, start = std::move(start), turn = comm->next_turn()] {
             const auto future =
                 std::make_shared<Future<void>>(turn->take([&] { return start(world, options); }));
             return [future] { future->get(); };
           }});
  }

  void exchange(const Parted& in, const Parted& out) const {
    if (in.parts.counts[comm->rank] != out.parts.counts[comm->rank])
      refuse("this rank sends itself another count than it receives from itself");
    require_disjoint(out.parts);
    require_disjoint_or_in_place(in.whole, out.whole);
    if (in.whole.data() == out.whole.data() && in.whole.count() > 0 && out.whole.count() > 0 &&
        (in.parts.counts != out.parts.counts || in.parts.offsets != out.parts.offsets))
      refuse("sendBuf and recvBuf are one buffer, so their parts must be the same");
    collective(Family::all_to_all, [=](Communicator& world, const CallOptions& options) {
      return world.all_to_allv(in.whole, in.parts, out.whole, out.parts, options);
    });
  }

  // Troupe lets a small send finish early. Here the receiver's word is awaited too, so that a program which
  // would deadlock on HCCL does not pass.
  void transfer(std::span<const HcclSendRecvItem> items) const {
    std::vector<Transfer> transfers;
    std::vector<std::size_t> expected;
    std::set<Sequence> sequences;
    for (const HcclSendRecvItem& item : items) {
      const Elements own(item.dataType);
      const View buffer = own_memory(own, item.buf, "the buffer", own.units(item.count));
      const int peer = comm->checked_rank("the peer's rank", item.remoteRank);
      check_range("sendRecvType", item.sendRecvType, HCCL_SEND, HCCL_RECV);
      if (peer == comm->rank && items.size() == 1 && !in_group())
        refuse("rank ", peer, " is its own peer, which works only in a batch or a group");
      const bool sends = item.sendRecvType == HCCL_SEND;
      transfers.emplace_back(sends ? Recv{{}, peer, tag::receiving}
                                   : Recv{buffer, peer, tag::data, own.type_name});
      transfers.emplace_back(sends ? Send{buffer, peer, tag::data, own.type_name}
                                   : Send{{}, peer, tag::receiving});
      expected.push_back(sends ? 0 : buffer.count());
      sequences.insert({sends ? Sequence::Kind::sends : Sequence::Kind::receives, peer});
    }
    const auto start = [&owner = *comm, transfers, expected, turn = comm->next_turn(sequences)] {
      const auto future = std::make_shared<Future<std::vector<Received>>>(
          turn->take([&] { return owner.world.batch(transfers, {owner.settings.exec_timeout}); }));
      return [future, expected] {
        for (std::size_t i = 0; const Received& got : future->get()) {
          if (got.count != expected[i])
            refuse("rank ", got.source, " sent ", got.count, " elements to a receive of ", expected[i]);
          ++i;
        }
      };
    };
    issue({name_, comm, stream_, start, true});
  }

  const std::shared_ptr<Comm> comm;
  const Elements elements;

 private:
  const char* name_;
  std::shared_ptr<Stream> stream_;
};

template <class Body>
HcclResult operate(const char* name, HcclComm comm, aclrtStream stream, HcclDataType type,
                   const Body& body) noexcept {
  return guarded(name, [&] { body(Call(name, comm, stream, type)); });
}

void require_same(HcclDataType sent, HcclDataType received) {
  if (sent != received) refuse("sendType is ", sent, ", but recvType is ", received);
}

constexpr HcclDataType untyped = HCCL_DATA_TYPE_UINT8;

}  // namespace
}  // namespace troupe::hccl

using namespace troupe;
using namespace troupe::hccl;

HcclResult HcclBarrier(HcclComm comm, aclrtStream stream) {
  return operate(__func__, comm, stream, untyped, [](const Call& call) {
    call.collective(Family::other, [](auto& world, auto& options) { return world.barrier(options); });
  });
}

HcclResult HcclAllReduce(void* send, void* recv, uint64_t count, HcclDataType type, HcclReduceOp op,
                         HcclComm comm, aclrtStream stream) {
  return operate(__func__, comm, stream, type, [&](const Call& call) {
    const View in = call.single(send, "sendBuf", count);
    const View out = call.single(recv, "recvBuf", count);
    require_disjoint_or_in_place(in, out);
    call.collective(Family::all_reduce, [=, how = call.elements.op(op)](auto& world, auto& options) {
      return world.all_reduce(in, out, how, options);
    });
  });
}

HcclResult HcclReduce(void* send, void* recv, uint64_t count, HcclDataType type, HcclReduceOp op,
                      uint32_t root, HcclComm comm, aclrtStream stream) {
  return operate(__func__, comm, stream, type, [&](const Call& call) {
    const int target = call.comm->checked_rank("root", root);
    const View in = call.single(send, "sendBuf", count);
    const View out = call.single(recv, "recvBuf", target == call.comm->rank ? count : 0);
    require_disjoint_or_in_place(in, out);
    call.collective(Family::reduce, [=, how = call.elements.op(op)](auto& world, auto& options) {
      return world.reduce(in, out, how, target, options);
    });
  });
}

HcclResult HcclBroadcast(void* data, uint64_t count, HcclDataType type, uint32_t root, HcclComm comm,
                         aclrtStream stream) {
  return operate(__func__, comm, stream, type, [&](const Call& call) {
    const int source = call.comm->checked_rank("root", root);
    const View buffer = call.single(data, "buf", count);
    const auto start = [=](auto& world, auto& options) { return world.broadcast(buffer, source, options); };
    call.collective(Family::broadcast, start, buffer.bytes());
  });
}

HcclResult HcclReduceScatter(void* send, void* recv, uint64_t count, HcclDataType type, HcclReduceOp op,
                             HcclComm comm, aclrtStream stream) {
  return operate(__func__, comm, stream, type, [&](const Call& call) {
    const View out = call.single(recv, "recvBuf", count);
    const View in = call.for_each(send, "sendBuf", count, out);
    call.collective(Family::reduce_scatter, [=, how = call.elements.op(op)](auto& world, auto& options) {
      return world.reduce_scatter(in, out, how, options);
    });
  });
}

HcclResult HcclReduceScatterV(void* send, const void* counts, const void* displacements, void* recv,
                              uint64_t count, HcclDataType type, HcclReduceOp op, HcclComm comm,
                              aclrtStream stream) {
  return operate(__func__, comm, stream, type, [&](const Call& call) {
    const Parted in =
        call.parted(send, "sendBuf", required(counts, "sendCounts"), required(displacements, "sendDispls"));
    const View out = call.single(recv, "recvBuf", count);
    call.require_own_part(out, "recvCount", in);
    call.collective(Family::reduce_scatter, [=, how = call.elements.op(op)](auto& world, auto& options) {
      return world.reduce_scatterv(in.whole, in.parts, out, how, options);
    });
  });
}

HcclResult HcclScatter(void* send, void* recv, uint64_t count, HcclDataType type, uint32_t root,
                       HcclComm comm, aclrtStream stream) {
  return operate(__func__, comm, stream, type, [&](const Call& call) {
    const int source = call.comm->checked_rank("root", root);
    const View out = call.single(recv, "recvBuf", count);
    const View in = call.for_each(send, "sendBuf", source == call.comm->rank ? count : 0, out);
    call.collective(Family::scatter,
                    [=](auto& world, auto& options) { return world.scatter(in, out, source, options); });
  });
}

HcclResult HcclAllGather(void* send, void* recv, uint64_t count, HcclDataType type, HcclComm comm,
                         aclrtStream stream) {
  return operate(__func__, comm, stream, type, [&](const Call& call) {
    const View in = call.single(send, "sendBuf", count);
    const View out = call.for_each(recv, "recvBuf", count, in);
    call.collective(Family::all_gather,
                    [=](auto& world, auto& options) { return world.all_gather(in, out, options); });
  });
}

HcclResult HcclAllGatherV(void* send, uint64_t count, void* recv, const void* counts,
                          const void* displacements, HcclDataType type, HcclComm comm, aclrtStream stream) {
  return operate(__func__, comm, stream, type, [&](const Call& call) {
    const View in = call.single(send, "sendBuf", count);
    const Parted out =
        call.parted(recv, "recvBuf", required(counts, "recvCounts"), required(displacements, "recvDispls"));
    call.require_own_part(in, "sendCount", out);
    require_disjoint(out.parts);
    call.collective(Family::all_gather, [=](auto& world, auto& options) {
      return world.all_gatherv(in, out.whole, out.parts, options);
    });
  });
}

HcclResult HcclAlltoAll(const void* send, uint64_t count, HcclDataType type, const void* recv,
                        uint64_t recv_count, HcclDataType recv_type, HcclComm comm, aclrtStream stream) {
  return operate(__func__, comm, stream, type, [&](const Call& call) {
    require_same(type, recv_type);
    if (count != recv_count) refuse("sendCount is ", count, ", but recvCount is ", recv_count);
    const View in = call.for_each(send, "sendBuf", count, {});
    const View out = call.for_each(recv, "recvBuf", count, {});
    require_disjoint_or_in_place(in, out);
    call.collective(Family::all_to_all,
                    [=](auto& world, auto& options) { return world.all_to_all(in, out, options); });
  });
}

HcclResult HcclAlltoAllV(const void* send, const void* send_counts, const void* send_displacements,
                         HcclDataType type, const void* recv, const void* recv_counts,
                         const void* recv_displacements, HcclDataType recv_type, HcclComm comm,
                         aclrtStream stream) {
  return operate(__func__, comm, stream, type, [&](const Call& call) {
    require_same(type, recv_type);
    call.exchange(call.parted(send, "sendBuf", required(send_counts, "sendCounts"),
                              required(send_displacements, "sdispls")),
                  call.parted(recv, "recvBuf", required(recv_counts, "recvCounts"),
                              required(recv_displacements, "rdispls")));
  });
}

HcclResult HcclAlltoAllVC(const void* send, const void* matrix, HcclDataType type, const void* recv,
                          HcclDataType recv_type, HcclComm comm, aclrtStream stream) {
  return operate(__func__, comm, stream, type, [&](const Call& call) {
    require_same(type, recv_type);
    const auto* const counts = static_cast<const uint64_t*>(required(matrix, "sendCountMatrix"));
    const std::size_t size = call.comm->size;
    call.exchange(call.parted(send, "sendBuf", counts + call.comm->rank * size, nullptr),
                  call.parted(recv, "recvBuf", counts + call.comm->rank, nullptr, size));
  });
}

HcclResult HcclSend(void* buffer, uint64_t count, HcclDataType type, uint32_t peer, HcclComm comm,
                    aclrtStream stream) {
  const HcclSendRecvItem item{HCCL_SEND, buffer, count, type, peer};
  return operate(__func__, comm, stream, type, [&](const Call& call) { call.transfer({&item, 1}); });
}

HcclResult HcclRecv(void* buffer, uint64_t count, HcclDataType type, uint32_t peer, HcclComm comm,
                    aclrtStream stream) {
  const HcclSendRecvItem item{HCCL_RECV, buffer, count, type, peer};
  return operate(__func__, comm, stream, type, [&](const Call& call) { call.transfer({&item, 1}); });
}

HcclResult HcclBatchSendRecv(HcclSendRecvItem* items, uint32_t count, HcclComm comm, aclrtStream stream) {
  return operate(__func__, comm, stream, untyped, [&](const Call& call) {
    if (count > 0) call.transfer({required(items, "sendRecvInfo"), count});
  });
}
