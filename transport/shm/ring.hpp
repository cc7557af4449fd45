// One direction of a shared-memory link. Every word has one writer at a time.
#pragma once

#include <atomic>

#include "messages/channel.hpp"
#include "platform/os/memory.hpp"
#include "transport/ring.hpp"

namespace troupe::shm {

/// The reader's words.
struct RingState {
  /// Release, after the slot was read; pairs with the writer's acquire before it reuses the slot.
  alignas(RingLayout::spacing) std::atomic<std::uint32_t> released;
  /// 0 while awake; otherwise a new value for each sleep, odd if credit should wake the reader too. The
  /// reader stores it, fences and polls; the writer publishes, fences and loads it. So one of them sees the
  /// other.
  alignas(RingLayout::spacing) std::atomic<std::uint32_t> asleep;
};

struct alignas(RingLayout::head_bytes) SlotHead {
  FrameHeader header;
  /// The frame's sequence number plus one. Release, after header and payload; pairs with the reader's
  /// acquire.
  std::atomic<std::uint32_t> ready;
  /// See barter.hpp. Whoever has the slot writes it, so `ready` and `released` order it. It is stored XOR the
  /// slot's first buffer, so that zeroed memory is a valid start.
  std::atomic<std::uint32_t> spot;
};

static_assert(sizeof(RingState) == RingLayout::state_bytes && sizeof(SlotHead) == RingLayout::head_bytes);

class Ring {
 public:
  Ring(std::byte* start, std::uint32_t slot_bytes) : start_(start), layout_(slot_bytes) {}

  [[nodiscard]] RingState& state() const { return *reinterpret_cast<RingState*>(start_); }
  [[nodiscard]] SlotHead& head(std::size_t slot) const {
    return *reinterpret_cast<SlotHead*>(start_ + layout_.head(slot));
  }
  [[nodiscard]] std::byte* payload(std::size_t slot) const { return start_ + layout_.payload(slot); }
  [[nodiscard]] std::size_t stride() const { return layout_.stride(); }

 private:
  std::byte* start_;
  RingLayout layout_;
};

/// Buffers that each end has, besides one for each of its slots.
inline constexpr std::uint32_t free_list_size = 4;

inline std::uint32_t buffer_count(const Geometry& geometry) {
  return geometry.send_depth + geometry.receive_depth + 2 * free_list_size;
}

/// A link's memory holds the dialler's outgoing ring, then the listener's, then the buffers.
inline std::size_t buffers_offset(const Geometry& geometry) {
  const RingLayout layout(geometry.slot_bytes);
  return layout.bytes(geometry.send_depth) + layout.bytes(geometry.receive_depth);
}

inline std::size_t rings_bytes(const Geometry& geometry) {
  return buffers_offset(geometry) + buffer_count(geometry) * RingLayout(geometry.slot_bytes).stride();
}

inline FileDescriptor create_rings(const Geometry& geometry) { return create_sealed(rings_bytes(geometry)); }

inline Mapping map_rings(const FileDescriptor& file, const Geometry& geometry) {
  require_sealed(file, rings_bytes(geometry));
  return map_shared(file, rings_bytes(geometry));
}

}  // namespace troupe::shm
