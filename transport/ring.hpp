// The memory layout of a ring of slots, which is one direction of a link through memory. The shared-memory
// and MMIO transports both use it. A ring has two state words and then its slots. Each slot has a head, which
// holds the frame's header, and then room for the payload.
#pragma once

#include <cstddef>
#include <cstdint>

#include "messages/frame.hpp"

namespace troupe {

/// Computes offsets in bytes from the start of a ring.
class RingLayout {
 public:
  /// State words and slots are aligned to a pair of cache lines, so that two writers never share one.
  static constexpr std::size_t spacing = 128;
  /// The payload directly follows the head, so that a small frame fits in one aligned pair of cache lines.
  static constexpr std::size_t head_bytes = 64;
  /// The room for the two state words, through which the ends tell each other of their progress.
  static constexpr std::size_t state_bytes = 2 * spacing;
  static_assert(sizeof(FrameHeader) < head_bytes);

  explicit RingLayout(std::uint32_t slot_bytes)
      : stride_((head_bytes + slot_bytes + spacing - 1) / spacing * spacing) {}

  /// The largest payload size for which a ring of `depth` slots fits in `bytes`; 0 if there is none.
  static std::size_t slot_bytes_within(std::size_t bytes, std::uint32_t depth) {
    const std::size_t stride = bytes > state_bytes ? (bytes - state_bytes) / depth / spacing * spacing : 0;
    return stride > 0 ? stride - head_bytes : 0;
  }

  [[nodiscard]] std::size_t stride() const { return stride_; }
  [[nodiscard]] std::size_t head(std::size_t slot) const { return state_bytes + slot * stride_; }
  [[nodiscard]] std::size_t payload(std::size_t slot) const { return head(slot) + head_bytes; }
  /// The size of a whole ring of `depth` slots.
  [[nodiscard]] std::size_t bytes(std::uint32_t depth) const { return head(depth); }

 private:
  std::size_t stride_;
};

}  // namespace troupe
