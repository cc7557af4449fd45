// The objects behind the handles of HCCL's one-sided API, with which a program writes its own collectives.
// All of them are destroyed with their communicator.
//
// A "notify" is HCCL's counting semaphore: "recording" it adds one, and a wait takes one.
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

/// What a ThreadHandle names: a stream that runs primitives in order, and its notifies.
struct HcommThread : CommResource {
  /// If null, primitives run on the calling thread.
  std::shared_ptr<Stream> stream;
  /// The program's handle for `stream`. Unset if the stream was created for this thread.
  std::optional<aclrtStream> user_stream;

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
  std::uint64_t buffer_region;

  /// Guards `contexts`, the memory that HcclEngineCtxCreate keeps under a tag and an engine.
  std::mutex mutex;
  std::map<std::pair<std::string, CommEngine>, Mapping> contexts;
};

}  // namespace troupe::hccl
