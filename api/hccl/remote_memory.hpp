// Reads, writes and reductions in other ranks' memory.
//
// Troupe's own windows won't do. HCCL registers memory that the program already has, opens channels in pairs
// with no collective, and lets several ranks reduce into one place. So a rank asks by message, and a thread
// of the owner's answers.
#pragma once

#include <atomic>
#include <span>

#include "comm.hpp"

namespace troupe::hccl {

/// Zeroed pages that take up memory only once they are touched, or addresses with nothing behind them.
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

/// Somewhere in a region that another rank has exposed.
struct Place {
  HcclComm comm;
  int rank;
  std::uint64_t region;
  std::uint64_t offset = 0;
};

/// Addresses that stand for another rank's region, so that a program can do arithmetic on them.
class Shadow {
 public:
  Shadow(Place start, std::size_t bytes);
  ~Shadow();

  [[nodiscard]] std::span<std::byte> bytes() const { return addresses_.bytes().first(bytes_); }

  /// Nothing if `address` is in no shadow. Refuses a range that runs past the end of one.
  static std::optional<Place> locate(const void* address, std::size_t bytes, const char* name);

 private:
  Place start_;
  std::size_t bytes_;
  Mapping addresses_;
};

struct Reduction {
  DataType type;
  ReduceOp op;
};

/// Copies, or reduces, within this process.
void apply(std::span<std::byte> to, const void* from, std::optional<Reduction> reduction);

class RemoteMemory {
 public:
  explicit RemoteMemory(Comm& comm);
  ~RemoteMemory();

  /// Gives the region's number.
  std::uint64_t expose(std::span<std::byte> region);
  /// Waits for a transfer that is under way.
  void withdraw(std::uint64_t region);

  // Each returns when the data is at its destination.
  void write(Place to, std::span<const std::byte> from, std::optional<Reduction> reduction);
  void read(std::span<std::byte> to, Place from, std::optional<Reduction> reduction);

 private:
  struct Request;

  void ask(int rank, Request request, ConstView payload, View answer);
  void serve();
  void answer(int rank, const Request& request);

  Comm& comm_;
  // Numbers the requests, and orders nothing.
  std::atomic<std::uint32_t> requests_{0};
  std::mutex mutex_;
  std::map<std::uint64_t, std::span<std::byte>> regions_;
  std::thread server_;
};

}  // namespace troupe::hccl
