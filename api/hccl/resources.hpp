// Troupe implements the C API of HCCL, Huawei's NCCL-like library, on host memory. These are the objects
// behind the handles of that API's one-sided part, with which a program writes its own collectives from
// "primitives": copies and reductions in other ranks' memory. resources.cpp creates the objects, and
// primitives.cpp uses them.
//
// A "notify" is HCCL's name for a counting semaphore. "Recording" a notify adds one, and a wait takes one.
//
// Two classes of remote_memory.hpp give access to other ranks' memory. A rank registers its own memory with
// its `RemoteMemory`, whose thread serves the peers' reads and writes. A peer reserves a `ProxyRange` of
// equal size: addresses that fault if dereferenced, but that a primitive translates to a rank and an offset.
#pragma once

#include <condition_variable>

#include "remote_memory.hpp"

namespace troupe::hccl {

/// The most notifies that one `PrimitiveQueue`, or one end of a channel, may have.
inline constexpr std::uint32_t max_notifies = 1024;

/// The base of the three kinds of object below. The process's handle tables (`handles<T>()`) own them, and
/// `~Resources` removes a communicator's objects from those tables.
struct CommResource {
  /// Looks up the object behind the C handle `owner`, and throws if the program has destroyed it.
  /// HcclCommDestroy waits for as long as the returned pointer lives.
  [[nodiscard]] std::shared_ptr<Comm> comm() const { return Comm::find(owner); }

  HcclComm owner;
};

/// What a ThreadHandle names. HCCL calls it a "thread", but it is a queue that runs primitives in order. Each
/// has notifies, which other queues of this rank record in order to synchronise with it.
struct PrimitiveQueue : CommResource {
  /// Runs the primitives in the background. If null, they run on the calling thread.
  std::shared_ptr<Stream> stream;
  /// The C handle of `stream`, if the program supplied the stream. Unset if the library created it.
  std::optional<aclrtStream> user_stream;

  /// Guards `notify_counts`. `notified` is signalled when one of the counts rises.
  std::mutex mutex{};
  std::condition_variable notified{};
  /// The value of each notify: how often it was recorded, minus the waits that have finished.
  std::vector<std::uint64_t> notify_counts{};
};

/// What a ChannelHandle names: this rank's end of a one-sided channel to `peer`.
struct ChannelState : CommResource {
  int peer;
  /// The channel has a range of message tags to itself. Recording notify i sends the peer an empty message
  /// with the tag `first_tag + i`, and a wait receives such a message.
  int first_tag;
  /// The number of notifies at this end, and at the peer's end.
  std::uint32_t own_notifies;
  std::uint32_t peer_notifies;
  /// The addresses by which the program refers to the peer's `Resources::buffer`.
  ProxyRange peer_buffer;
};

/// What an HcclCommSymWindow names. Every rank has registered memory of the same size for its peers to
/// access.
struct SymmetricWindow : CommResource {
  /// This rank's memory, which the program owns.
  std::span<std::byte> own;
  /// The id under which `own` is registered in `Resources::memory`.
  std::uint64_t region;
  /// For each other rank, the addresses by which the program refers to that rank's memory.
  std::map<int, ProxyRange> peers{};
};

/// One communicator's state for the one-sided API. Its `Comm` creates it on first use, and owns it.
struct Resources {
  explicit Resources(Comm& comm);
  Resources(const Resources&) = delete;
  ~Resources();

  HcclComm owner;
  /// The scratch memory (an anonymous mmap) that HcclGetHcclBuffer returns. Every channel's peer can access
  /// it.
  Mapping buffer;
  RemoteMemory memory;
  /// The id under which `buffer` is registered in `memory`.
  std::uint64_t buffer_region;

  /// Guards `contexts`.
  std::mutex mutex;
  /// Blocks of memory in which the program keeps state of its own, from HcclEngineCtxCreate. The program
  /// chooses both halves of the key. A `CommEngine` names a processor on Huawei's hardware, but is only a
  /// label here.
  std::map<std::pair<std::string, CommEngine>, Mapping> contexts;
};

}  // namespace troupe::hccl
