// One direction of a shared-memory link. Every word has one writer, and words of different writers lie
// 128 bytes apart.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "messages/channel.hpp"
#include "platform/system.hpp"

namespace troupe::shm {

/// The reader's words.
struct RingState {
  /// Release, after the slot was read; pairs with the writer's acquire before it reuses the slot.
  alignas(128) std::atomic<std::uint32_t> released;
  /// 0 while awake; otherwise a new value for each sleep, odd if credit should wake the reader too. The
  /// reader stores it, fences and polls; the writer publishes, fences and loads it. So one of them sees the
  /// other.
  alignas(128) std::atomic<std::uint32_t> asleep;
};

/// The payload follows at once, so that a small frame is one aligned pair of cache lines.
struct alignas(64) SlotHead {
  FrameHeader header;
  /// The frame's sequence number plus one. Release, after header and payload; pairs with the reader's
  /// acquire.
  std::atomic<std::uint32_t> ready;
};

class Ring {
 public:
  Ring(std::byte* start, std::uint32_t slot_bytes) : start_(start), stride_(stride_of(slot_bytes)) {}

  static std::size_t bytes(std::uint32_t depth, std::uint32_t slot_bytes) {
    return sizeof(RingState) + depth * stride_of(slot_bytes);
  }

  [[nodiscard]] RingState& state() const { return *reinterpret_cast<RingState*>(start_); }
  [[nodiscard]] SlotHead& head(std::size_t slot) const {
    return *reinterpret_cast<SlotHead*>(slot_start(slot));
  }
  [[nodiscard]] std::byte* payload(std::size_t slot) const { return slot_start(slot) + sizeof(SlotHead); }
  [[nodiscard]] std::size_t stride() const { return stride_; }

 private:
  static std::size_t stride_of(std::uint32_t slot_bytes) {
    return (sizeof(SlotHead) + slot_bytes + 127) / 128 * 128;
  }
  [[nodiscard]] std::byte* slot_start(std::size_t slot) const {
    return start_ + sizeof(RingState) + slot * stride_;
  }

  std::byte* start_;
  std::size_t stride_;
};

/// A link's memory holds the dialler's outgoing ring, then the listener's.
std::size_t rings_bytes(const Geometry& geometry);

/// A memfd, sealed so that neither end can make the other fault by shrinking it.
Descriptor create_rings(const Geometry& geometry);

/// Throws if the file is not sealed, or too small.
Mapping map_rings(const Descriptor& file, const Geometry& geometry);

}  // namespace troupe::shm
