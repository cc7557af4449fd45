// The objects behind the handles of the one-sided API of HCCL, Huawei's NCCL-like library. With that API, a
// program writes its own collectives from "primitives": copies and reductions in other ranks' memory. All of
// these objects are destroyed with their communicator.
//
// A "notify" is HCCL's counting semaphore: "recording" it adds one, and a wait takes one. A `ProxyRange` is a
// range of local addresses that stands for another rank's memory, so that the program has pointers to pass.
#pragma once

#include <condition_variable>

#include "remote_memory.hpp"

namespace troupe::hccl {

inline constexpr std::uint32_t max_notifies = 1024;

/// The base of each object that belongs to a communicator.
struct CommResource {
  /// The communicator is not destroyed while the returned pointer lives.
  [[nodiscard]] std::shared_ptr<Comm> comm() const { return Comm::find(owner); }

  HcclComm owner;
};

/// What a ThreadHandle names: a stream (a queue of background work) that runs primitives in order, and the
/// notifies by which other such threads signal this one.
struct HcommThread : CommResource {
  /// If null, primitives run on the calling thread.
  std::shared_ptr<Stream> stream;
  /// The program's handle for `stream`. Unset if the library created the stream.
  std::optional<aclrtStream> user_stream;

  /// Guards `records`. `notified` is signalled when a count there rises.
  std::mutex mutex{};
  std::condition_variable notified{};
  /// For each notify, the number of records that no wait has taken yet.
  std::vector<std::uint64_t> records{};
};

/// What a ChannelHandle names: this rank's end of a one-sided channel to `peer`.
struct ChannelState : CommResource {
  int peer;
  /// Recording notify i sends the peer an empty message with the tag `first_tag + i`.
  int first_tag;
  /// The number of notifies at this end, and at the peer's end.
  std::uint32_t own_notifies;
  std::uint32_t peer_notifies;
  /// Stands for the peer's `Resources::buffer`.
  ProxyRange peer_buffer;
};

/// What an HcclCommSymWindow names: memory of the same size that every rank has registered. `region` is the
/// number of this rank's memory in `RemoteMemory`, and `peers` stands for each other rank's.
struct SymmetricWindow : CommResource {
  std::span<std::byte> own;
  std::uint64_t region;
  std::map<int, ProxyRange> peers{};
};

/// One communicator's state for the one-sided API.
struct Resources {
  explicit Resources(Comm& comm);
  Resources(const Resources&) = delete;
  ~Resources();

  HcclComm owner;
  /// The scratch memory that HcclGetHcclBuffer returns, which every channel's peer can access.
  Mapping buffer;
  RemoteMemory memory;
  /// The number under which `buffer` is registered in `memory`.
  std::uint64_t buffer_region;

  /// Guards `contexts`: memory for the program's own state, which HcclEngineCtxCreate allocates. Its key is a
  /// name and an engine (one of HCCL's kinds of processor), both chosen by the program.
  std::mutex mutex;
  std::map<std::pair<std::string, CommEngine>, Mapping> contexts;
};

}  // namespace troupe::hccl
