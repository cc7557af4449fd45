// What the channel API's handles name. Each ends with its communicator.
#pragma once

#include <condition_variable>

#include "remote_memory.hpp"

namespace troupe::hccl {

inline constexpr std::uint32_t most_notifies = 1024;

struct Owned {
  /// Keeps the communicator from being destroyed.
  [[nodiscard]] std::shared_ptr<Comm> comm() const { return Comm::find(owner); }

  HcclComm owner;
};

struct Thread : Owned {
  /// Null blocks the caller.
  std::shared_ptr<Stream> stream;
  /// As the program gave it, unless the stream is the thread's own.
  std::optional<aclrtStream> borrowed;

  std::mutex mutex{};
  std::condition_variable notified{};
  /// For each notify, the records that no wait has taken.
  std::vector<std::uint64_t> records{};
};

struct Link : Owned {
  int peer;
  /// The tag of notify 0, at both ends.
  int first_tag;
  std::uint32_t own_notifies;
  std::uint32_t peer_notifies;
  Shadow peer_buffer;
};

struct SymmetricWindow : Owned {
  std::span<std::byte> own;
  std::uint64_t region;
  std::map<int, Shadow> peers{};
};

struct Resources {
  explicit Resources(Comm& comm);
  Resources(const Resources&) = delete;
  ~Resources();

  HcclComm owner;
  Mapping buffer;
  RemoteMemory memory;
  std::uint64_t buffer_region;

  std::mutex mutex;
  std::map<std::pair<std::string, CommEngine>, Mapping> contexts;
};

}  // namespace troupe::hccl
