// The memory layout of a ring buffer that carries frames in one direction between two processes. The
// shared-memory transport and the MMIO (device memory) transport both use it. A ring has two state words and
// then its slots, each of which holds one frame. A slot has a head, for the frame's header, and then room for
// the payload.
#pragma once

#include <cstddef>
#include <cstdint>

#include "messages/frame.hpp"

namespace troupe {

/// Computes offsets in bytes from the start of a ring.
class RingLayout {
 public:
  /// State words and slots are aligned to a pair of cache lines, which processors fetch together. Two writers
  /// thus never share a pair.
  static constexpr std::size_t spacing = 128;
  /// The payload directly follows the head, so that a small frame fits in one aligned pair of cache lines.
  static constexpr std::size_t head_bytes = 64;
  /// The room for the two state words, through which the ends tell each other of their progress.
  static constexpr std::size_t state_bytes = 2 * spacing;
  static_assert(sizeof(FrameHeader) < head_bytes);

  /// `slot_bytes` is the largest payload that a slot must hold.
  explicit RingLayout(std::uint32_t slot_bytes)
      : stride_((head_bytes + slot_bytes + spacing - 1) / spacing * spacing) {}

  /// The largest payload size for which a ring of `depth` slots fits in `bytes`; 0 if there is none.
  static std::size_t slot_bytes_within(std::size_t bytes, std::uint32_t depth) {
    const std::size_t stride = bytes > state_bytes ? (bytes - state_bytes) / depth / spacing * spacing : 0;
    return stride > 0 ? stride - head_bytes : 0;
  }

  /// The distance from one slot to the next.
  [[nodiscard]] std::size_t stride() const { return stride_; }
  [[nodiscard]] std::size_t head(std::size_t slot) const { return state_bytes + slot * stride_; }
  [[nodiscard]] std::size_t payload(std::size_t slot) const { return head(slot) + head_bytes; }
  /// The size of a whole ring of `depth` slots.
  [[nodiscard]] std::size_t bytes(std::uint32_t depth) const { return head(depth); }

 private:
  std::size_t stride_;
};

}  // namespace troupe
