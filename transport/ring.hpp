// Where things lie in a ring: one direction of a link through memory. Shared memory and MMIO both lay their
// slots out by it, and both count and check their frames with a Ledger.
#pragma once

#include <cstddef>
#include <cstdint>

#include "messages/frame.hpp"

namespace troupe {

class RingLayout {
 public:
  /// Words of different writers lie this far apart.
  static constexpr std::size_t spacing = 128;
  /// A slot starts with its frame's header. The payload follows at once, so that a small frame is one aligned
  /// pair of cache lines.
  static constexpr std::size_t head_bytes = 64;
  /// Before the slots, two words say how far the ring has come.
  static constexpr std::size_t state_bytes = 2 * spacing;
  static_assert(sizeof(FrameHeader) < head_bytes);

  explicit RingLayout(std::uint32_t slot_bytes)
      : stride_((head_bytes + slot_bytes + spacing - 1) / spacing * spacing) {}

  /// The largest slots of which `depth` fit in `bytes`; 0 if none do.
  static std::size_t slot_bytes_within(std::size_t bytes, std::uint32_t depth) {
    const std::size_t stride = bytes > state_bytes ? (bytes - state_bytes) / depth / spacing * spacing : 0;
    return stride > 0 ? stride - head_bytes : 0;
  }

  [[nodiscard]] std::size_t stride() const { return stride_; }
  [[nodiscard]] std::size_t head(std::size_t slot) const { return state_bytes + slot * stride_; }
  [[nodiscard]] std::size_t payload(std::size_t slot) const { return head(slot) + head_bytes; }
  [[nodiscard]] std::size_t bytes(std::uint32_t depth) const { return head(depth); }

 private:
  std::size_t stride_;
};

}  // namespace troupe
