// The allocator for a pool, the shared memory that holds the bytes of a message broker's messages. A producer
// allocates the messages that it sends. A gateway (the broker) allocates the messages that it receives from
// another gateway.
#pragma once

#include <array>
#include <bit>
#include <vector>

#include "messages/gateway.hpp"

namespace troupe::gateway {

/// A range of a pool, measured in 64-byte lines (`line_bytes`): the first line, and how many. An empty block
/// means that an allocation failed.
struct alignas(8) Block {
  explicit operator bool() const { return count > 0; }

  std::uint32_t first = 0;
  std::uint32_t count = 0;
};

/// Hands out blocks of a pool, and never touches the pool itself. Sizes are rounded up to size classes, each
/// with its own free list. The block that was freed last is reused first, so that few pages are touched and
/// they stay in the cache. Not thread-safe.
class BlockAllocator {
 public:
  explicit BlockAllocator(std::size_t pool_bytes)
      : lines_(static_cast<std::uint32_t>(pool_bytes / line_bytes)), gaps_{{0, lines_}} {}

  /// Whether a block of this size would fit if the pool were empty.
  [[nodiscard]] bool could_hold(std::size_t bytes) const { return bytes <= lines_ * line_bytes; }
  /// Whether a freed block of this size is ready for reuse, so that allocating touches no new memory.
  [[nodiscard]] bool has_free_block(std::size_t bytes) const {
    return !free_lists_[class_of(block_lines_for(bytes))].empty();
  }

  /// Predicts the block of the same size as `taken` that will be allocated a few calls from now, so that the
  /// caller can prefetch it. Returns `taken` if the free list is too short.
  [[nodiscard]] Block predict_reuse(Block taken) const {
    constexpr std::size_t ahead = 4;
    const std::vector<Block>& free_list = free_lists_[class_of(taken.count)];
    return free_list.size() >= ahead ? free_list[free_list.size() - ahead] : taken;
  }

  /// Returns an empty block if there is no room. `could_hold(bytes)` must be true, because a larger request
  /// is cut down to the pool's size.
  Block allocate(std::size_t bytes) {
    const std::uint32_t lines = block_lines_for(bytes);
    std::vector<Block>& free_list = free_lists_[class_of(lines)];
    if (free_list.empty()) return carve(lines);
    const Block block = free_list.back();
    free_list.pop_back();
    return block;
  }

  /// `block` must have come from `allocate`, and must not be freed twice. Neither is checked.
  void free(Block block) {
    free_lists_[class_of(block.count)].push_back(block);
    freed_since_coalesce_ = true;
  }

 private:
  /// Blocks of 1 to 8 lines each have a size class. Above that, each doubling has four: 10, 12, 14, 16, then
  /// 20, 24, 28, 32, and so on. This returns the base-2 logarithm of the step between the classes near
  /// `lines`.
  static int class_step_log2(std::uint32_t lines) {
    return std::max(static_cast<int>(std::bit_width(lines - 1)) - 3, 0);
  }
  static std::size_t class_of(std::uint32_t lines) {
    return 4 * class_step_log2(lines) + ((lines - 1) >> class_step_log2(lines));
  }
  /// The size of the block for `bytes`, in lines: that of its class, but no more than the whole pool.
  [[nodiscard]] std::uint32_t block_lines_for(std::size_t bytes) const {
    const auto lines =
        static_cast<std::uint32_t>(std::max<std::size_t>((bytes + line_bytes - 1) / line_bytes, 1));
    return std::min((((lines - 1) >> class_step_log2(lines)) + 1) << class_step_log2(lines), lines_);
  }

  /// Cuts a new block from the first gap that is large enough. If none is, it first tries `coalesce`.
  Block carve(std::uint32_t lines);
  /// Empties the free lists, and merges adjacent free ranges into gaps.
  void coalesce();

  std::uint32_t lines_;
  /// The free lists, by size class. A 32-bit count of lines has fewer than 128 classes.
  std::array<std::vector<Block>, 128> free_lists_;
  /// The free ranges that are in no free list, in address order.
  std::vector<Block> gaps_;
  /// While this is false, `coalesce` could not make a larger gap, and is skipped.
  bool freed_since_coalesce_ = false;
};

}  // namespace troupe::gateway
