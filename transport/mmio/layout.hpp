// The layout of an MMIO region, the mapped memory that a job's ranks share. The region starts with a control
// block for each rank, which holds its identity and heartbeat. A ring buffer follows for each direction
// between two ranks. A ring consists of doorbells (counters that its writer advances) and slots (which hold
// the data).
#pragma once

#include <cstddef>
#include <cstdint>

#include "transport/ring.hpp"

namespace troupe::mmio {

/// Computes offsets in a region, and says which rank may write each word. Every word has exactly one writer.
class Layout {
 public:
  /// The largest job size. The region always has this many control blocks, so that ranks that disagree on the
  /// job's size still find each other and can report the mismatch.
  static constexpr int max_ranks = 256;
  /// The number of slots in a ring.
  static constexpr std::uint32_t depth = 16;

  enum class Use : std::uint8_t { control_block, doorbell, slots };

  /// A range of words that have the same writer and the same use. `end` is the offset just past the range.
  struct Zone {
    Use use = Use::control_block;
    /// The only rank that may write these words.
    int writer = 0;
    std::size_t end = 0;
  };

  /// The size of the smallest region that can serve `ranks` ranks.
  static std::size_t min_bytes(int ranks);

  /// `bytes` is the size of the region, which must be at least `min_bytes(ranks)`. A larger region gets
  /// larger slots.
  Layout(std::size_t bytes, int ranks);

  [[nodiscard]] int ranks() const { return ranks_; }
  /// The most data that one slot holds.
  [[nodiscard]] std::uint32_t slot_bytes() const { return slot_bytes_; }
  /// The size of the part of the region that is in use.
  [[nodiscard]] std::size_t bytes() const { return control_blocks_bytes + rings(ranks_) * ring_bytes_; }

  /// The offset of a rank's control block.
  static std::size_t control_block(int rank) { return rank * RingLayout::spacing; }
  /// The offset of the ring from rank `writer` to rank `reader`.
  [[nodiscard]] std::size_t ring(int writer, int reader) const;
  /// The zone that contains `offset`, which must be less than `bytes()`.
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
