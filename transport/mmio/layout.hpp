// The layout of an MMIO region: memory that all of a job's ranks map, and that is their only way to
// communicate. It is a PCI device's memory, such as that of QEMU's ivshmem device between virtual machines,
// or a file. In order:
//
//   control blocks   one for each possible rank, with its identity and heartbeat (control_block.hpp)
//   rings            one for each ordered pair of ranks: 0 to 1, 0 to 2, ..., 1 to 0, 1 to 2, ...
//
// A ring has a few doorbells, which are words that the receiver polls, and then the slots that hold the data.
// Only the sender writes to a ring, so a receiver acknowledges packets through a doorbell of the opposite
// ring (ring_pair.hpp).
#pragma once

#include <cstddef>
#include <cstdint>

#include "transport/ring.hpp"

namespace troupe::mmio {

/// Computes offsets in a region, in bytes. Every byte has exactly one rank that may write it, so the
/// transport needs no atomic read-modify-write, which device memory may not support.
class Layout {
 public:
  /// The largest job size. The region always has this many control blocks, so that ranks that disagree on the
  /// job's size still find each other and can report the mismatch.
  static constexpr int max_ranks = 256;
  /// The number of slots in a ring.
  static constexpr std::uint32_t depth = 16;

  enum class Use : std::uint8_t { control_block, doorbell, slots };

  /// A range of bytes that have the same writer and the same use. `Region` checks that each access stays
  /// within one zone, for which it needs only `end`, the offset just past the range.
  struct Zone {
    Use use = Use::control_block;
    /// The only rank that may write these bytes.
    int writer = 0;
    std::size_t end = 0;
  };

  /// The size of the smallest region that can serve `ranks` ranks.
  static std::size_t min_bytes(int ranks);

  /// `bytes` is the size of the whole region. The caller must check that it is at least `min_bytes(ranks)`. A
  /// larger region gets larger slots, up to about 32 KiB, so all ranks must arrive at the same `slot_bytes`.
  Layout(std::size_t bytes, int ranks);

  [[nodiscard]] int ranks() const { return ranks_; }
  /// The most data that one slot holds.
  [[nodiscard]] std::uint32_t slot_bytes() const { return slot_bytes_; }
  /// The size of the part of the region that is in use.
  [[nodiscard]] std::size_t used_bytes() const { return control_blocks_bytes + rings(ranks_) * ring_bytes_; }

  /// The offset of a rank's control block. Each takes `RingLayout::spacing` (128) bytes.
  static std::size_t control_block(int rank) { return rank * RingLayout::spacing; }
  /// The offset of the ring from rank `writer` to rank `reader`.
  [[nodiscard]] std::size_t ring(int writer, int reader) const;
  /// The zone that contains `offset`, which must be less than `used_bytes()`.
  [[nodiscard]] Zone zone_at(std::size_t offset) const;

 private:
  static constexpr std::size_t control_blocks_bytes = max_ranks * RingLayout::spacing;

  /// The number of rings: one for each ordered pair of ranks.
  static std::size_t rings(std::size_t ranks) { return ranks * (ranks - 1); }

  int ranks_;
  std::uint32_t slot_bytes_;
  std::size_t ring_bytes_;
};

}  // namespace troupe::mmio
