// Where things lie in a region, and who writes them: desks first, then each rank's rings to the others.
#pragma once

#include <cstddef>
#include <cstdint>

#include "transport/ring.hpp"

namespace troupe::mmio {

class Layout {
 public:
  /// There are this many desks in any job, so that ranks which disagree on its size still find each other.
  static constexpr int max_ranks = 256;
  static constexpr std::uint32_t depth = 16;

  enum class Use : std::uint8_t { control_block, doorbell, slots };

  /// A stretch of words with one writer and one use.
  struct Zone {
    Use use = Use::control_block;
    int writer = 0;
    std::size_t end = 0;
  };

  /// The smallest region that serves so many ranks.
  static std::size_t min_bytes(int ranks);

  /// `bytes` must be at least that.
  Layout(std::size_t bytes, int ranks);

  [[nodiscard]] int ranks() const { return ranks_; }
  [[nodiscard]] std::uint32_t slot_bytes() const { return slot_bytes_; }
  /// Of the part of the region that is in use.
  [[nodiscard]] std::size_t bytes() const { return control_blocks_bytes + rings(ranks_) * ring_bytes_; }

  static std::size_t control_block(int rank) { return rank * RingLayout::spacing; }
  [[nodiscard]] std::size_t ring(int writer, int reader) const;
  /// `offset` must be below `bytes`.
  [[nodiscard]] Zone zone_at(std::size_t offset) const;

 private:
  static constexpr std::size_t control_blocks_bytes = max_ranks * RingLayout::spacing;

  static std::size_t rings(std::size_t ranks) { return ranks * (ranks - 1); }

  int ranks_;
  std::uint32_t slot_bytes_;
  std::size_t ring_bytes_;
};

}  // namespace troupe::mmio
