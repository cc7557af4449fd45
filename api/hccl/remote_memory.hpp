// Reads, writes and reductions in other ranks' memory, for the one-sided calls of HCCL, Huawei's NCCL-like C
// API. One-sided means that the program on the other rank makes no matching call.
//
// Troupe's own one-sided memory, `troupe::Window`, does not fit HCCL's model. HCCL registers memory that the
// program already has, connects two ranks without involving the others, and lets several ranks reduce into
// one place. So a rank sends its request as a message, and a server thread on the memory's owner carries it
// out.
#pragma once

#include <atomic>
#include <span>

#include "comm.hpp"

namespace troupe::hccl {

/// Owns an anonymous mmap. `Kind::memory` is zeroed pages, which take memory only once they are touched.
/// `Kind::addresses` only reserves addresses, and any access to them faults.
class Mapping {
 public:
  enum class Kind { memory, addresses };

  Mapping(std::size_t bytes, Kind kind);
  Mapping(const Mapping&) = delete;
  ~Mapping();

  [[nodiscard]] std::span<std::byte> bytes() const { return bytes_; }

 private:
  std::span<std::byte> bytes_;
};

/// A position in a region of memory that another rank has registered. `region` is the id that
/// `RemoteMemory::register_region` returned on that rank, and `offset` is in bytes.
struct RemoteAddress {
  HcclComm comm;
  int rank;
  std::uint64_t region;
  std::uint64_t offset = 0;
};

/// A range of local addresses that stands for another rank's region. HCCL gives programs pointers to remote
/// memory, on which they do arithmetic. `locate` turns such a pointer back into a remote address.
class ProxyRange {
 public:
  /// Reserves `bytes` addresses for the region that begins at `start`, and enters them in a process-wide
  /// table. `locate` searches that table, and the destructor removes the entry.
  ProxyRange(RemoteAddress start, std::size_t bytes);
  ~ProxyRange();

  [[nodiscard]] std::span<std::byte> bytes() const { return addresses_.bytes().first(bytes_); }

  /// Returns nothing if `address` is not in any proxy range. Throws if `bytes` from there run past the
  /// range's end. `name` is the argument's name in the message.
  static std::optional<RemoteAddress> locate(const void* address, std::size_t bytes, const char* name);

 private:
  RemoteAddress start_;
  std::size_t bytes_;
  Mapping addresses_;
};

struct Reduction {
  DataType type;
  ReduceOp op;
};

/// Copies `from` to `to` within this process or, with a `reduction`, combines it into `to`.
void apply(std::span<std::byte> to, const void* from, std::optional<Reduction> reduction);

/// One communicator's client and server for remote access. Its thread serves the other ranks' requests.
class RemoteMemory {
 public:
  /// Starts the server thread. `comm` must outlive this object.
  explicit RemoteMemory(Comm& comm);
  ~RemoteMemory();

  /// Lets other ranks access `region`, and returns the id by which they name it. The memory must stay valid
  /// until `deregister_region`.
  std::uint64_t register_region(std::span<std::byte> region);
  /// Ends that access, after waiting for any request that is being served.
  void deregister_region(std::uint64_t region);

  // These block until the data is at its destination. With a `reduction`, they combine the data with what is
  // there, instead of overwriting it.
  void write(RemoteAddress to, std::span<const std::byte> from, std::optional<Reduction> reduction);
  void read(std::span<std::byte> to, RemoteAddress from, std::optional<Reduction> reduction);

 private:
  struct Request;

  /// Sends `request` to `rank`, with a write's data in `payload`, and waits for the reply. A read's data
  /// arrives in `answer`.
  void send_request(int rank, Request request, ConstView payload, View answer);
  /// The server thread's loop.
  void serve();
  /// Carries out one request from `rank`, and sends the reply.
  void answer(int rank, const Request& request);

  Comm& comm_;
  // Counts up by two for each request, whose data and reply each get a message tag of their own from it.
  std::atomic<std::uint32_t> requests_{0};
  /// Guards `regions_`, and is held while a request is served.
  std::mutex mutex_;
  std::map<std::uint64_t, std::span<std::byte>> regions_;
  std::thread server_;
};

}  // namespace troupe::hccl
