// Shares a pool out. The block that was freed last is used first, so a pool touches few pages and they stay
// warm.
#pragma once

#include <array>
#include <bit>
#include <vector>

#include "messages/gateway.hpp"

namespace troupe::gateway {

/// In lines.
struct alignas(8) Block {
  explicit operator bool() const { return count > 0; }

  std::uint32_t first = 0;
  std::uint32_t count = 0;
};

class BlockAllocator {
 public:
  explicit BlockAllocator(std::size_t pool_bytes)
      : lines_(static_cast<std::uint32_t>(pool_bytes / line_bytes)), gaps_{{0, lines_}} {}

  [[nodiscard]] bool could_hold(std::size_t bytes) const { return bytes <= lines_ * line_bytes; }
  /// A block of this size can be had without touching more of the pool.
  [[nodiscard]] bool has_free_block(std::size_t bytes) const {
    return !spare_[class_of(lines_for(bytes))].empty();
  }

  /// One like `taken` that will be taken a few calls from now, or else that one.
  [[nodiscard]] Block upcoming(Block taken) const {
    constexpr std::size_t ahead = 4;
    const std::vector<Block>& spare = spare_[class_of(taken.count)];
    return spare.size() >= ahead ? spare[spare.size() - ahead] : taken;
  }

  /// Empty if there is no room.
  Block allocate(std::size_t bytes) {
    const std::uint32_t lines = lines_for(bytes);
    std::vector<Block>& spare = spare_[class_of(lines)];
    if (spare.empty()) return carve(lines);
    const Block block = spare.back();
    spare.pop_back();
    return block;
  }

  void free(Block block) {
    spare_[class_of(block.count)].push_back(block);
    fragmented_ = true;
  }

 private:
  // There are four sizes to each doubling.
  static int coarseness(std::uint32_t lines) {
    return std::max(static_cast<int>(std::bit_width(lines - 1)) - 3, 0);
  }
  static std::size_t class_of(std::uint32_t lines) {
    return 4 * coarseness(lines) + ((lines - 1) >> coarseness(lines));
  }
  [[nodiscard]] std::uint32_t lines_for(std::size_t bytes) const {
    const auto lines =
        static_cast<std::uint32_t>(std::max<std::size_t>((bytes + line_bytes - 1) / line_bytes, 1));
    return std::min((((lines - 1) >> coarseness(lines)) + 1) << coarseness(lines), lines_);
  }

  Block carve(std::uint32_t lines);
  void join_spares();

  std::uint32_t lines_;
  std::array<std::vector<Block>, 128> spare_;
  std::vector<Block> gaps_;
  bool fragmented_ = false;
};

}  // namespace troupe::gateway
