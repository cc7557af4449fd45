// The data structures of a shared-memory link (a connection between two processes on one host). The link's
// memory holds one ring of slots for each direction; a Geometry gives their number and size. One process (the
// writer) publishes a frame, a header with its payload, in a slot. The other (the reader) releases the slot
// when it has read the frame. Every word has only one writer at a time, so no locks are needed.
#pragma once

#include <atomic>

#include "messages/channel.hpp"
#include "platform/os/memory.hpp"
#include "transport/buffer_exchange.hpp"
#include "transport/ring.hpp"

namespace troupe::shm {

/// The start of a ring. Only the reader writes these two words.
struct RingState {
  static constexpr std::uint32_t suspended = 1U << 31;

  /// How many frames the reader has released. The reader's release store pairs with the writer's acquire load
  /// before it reuses a slot.
  alignas(RingLayout::spacing) std::atomic<std::uint32_t> released;
  /// Tells the writer whether it must wake the reader:
  /// - 0: no, the reader is awake.
  /// - Even: yes, for a new frame.
  /// - Odd: yes, for a new frame, and also for released slots of the opposite ring, which the sleeper needs
  ///   in order to send.
  /// - With `suspended` set: the reader no longer polls this ring, so an ordinary wake-up would not make it
  ///   find a frame. The writer tells it over their connection instead (ConnectionLink::ring_doorbell).
  ///
  /// Each sleep has a new value, so that the writer can remember it and wake each sleep only once.
  ///
  /// No wake-up is lost: the reader stores this word, fences and polls once more, while the writer publishes,
  /// fences and loads this word. At least one of them therefore sees the other's store.
  alignas(RingLayout::spacing) std::atomic<std::uint32_t> asleep;
};

/// The start of each slot. A small payload follows it directly.
struct alignas(RingLayout::head_bytes) SlotHead {
  FrameHeader header;
  /// The frame's sequence number plus one. The writer stores it last, with release order, to publish the
  /// header and the payload.
  std::atomic<std::uint32_t> ready;
  /// Refers to the buffer that holds a large payload (see transport/buffer_exchange.hpp). The writer may
  /// change it before publishing the frame, and the reader before releasing the frame, so `ready` and
  /// `released` order the accesses.
  std::atomic<std::uint32_t> buffer_ref;
};

static_assert(sizeof(RingState) == RingLayout::state_bytes && sizeof(SlotHead) == RingLayout::head_bytes);

/// A view of one ring in mapped memory, which it does not own.
class Ring {
 public:
  Ring(std::byte* start, std::uint32_t slot_bytes) : start_(start), layout_(slot_bytes) {}

  [[nodiscard]] RingState& state() const { return *reinterpret_cast<RingState*>(start_); }
  [[nodiscard]] SlotHead& head(std::size_t slot) const {
    return *reinterpret_cast<SlotHead*>(start_ + layout_.head(slot));
  }
  [[nodiscard]] std::byte* payload(std::size_t slot) const { return start_ + layout_.payload(slot); }
  [[nodiscard]] std::size_t stride() const { return layout_.stride(); }
  /// Where the slots' `buffer_ref` words are. `start_` is null for a link that has no slots.
  [[nodiscard]] BufferRefs buffer_refs() const {
    return {start_ == nullptr ? nullptr : reinterpret_cast<std::byte*>(&head(0).buffer_ref), stride()};
  }

 private:
  std::byte* start_;
  RingLayout layout_;
};

/// A link's memory holds the outgoing ring of the end that connected, then that of the end that accepted, and
/// then the buffers for large payloads, which start at this offset.
inline std::size_t buffers_offset(const Geometry& geometry) {
  const RingLayout layout(geometry.slot_bytes);
  return layout.bytes(geometry.send_depth) + layout.bytes(geometry.receive_depth);
}

/// The size of a link's whole memory.
inline std::size_t rings_bytes(const Geometry& geometry) {
  return buffers_offset(geometry) +
         BufferExchange::buffer_count(geometry) * RingLayout(geometry.slot_bytes).stride();
}

/// Creates a link's memory as a memfd whose size is sealed, so that neither end can shrink it under the
/// other.
inline FileDescriptor create_rings(const Geometry& geometry) { return create_sealed(rings_bytes(geometry)); }

/// Throws a protocol error if the file, which may come from the peer, is not sealed or is too small.
inline Mapping map_rings(const FileDescriptor& file, const Geometry& geometry) {
  require_sealed(file, rings_bytes(geometry));
  return map_shared(file, rings_bytes(geometry));
}

}  // namespace troupe::shm
