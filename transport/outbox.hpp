// The sending side of a link (a connection between two processes) as plain data. The link's owner, a rank or
// a gateway, gets an Outbox when the link opens, and then writes payloads straight into the link's memory
// with no virtual call. Data is sent in frames, and each frame's payload occupies one slot (a fixed-size
// buffer). After writing a slot, the owner "puts" the frame, which sends it (see link.hpp).
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "messages/channel.hpp"
#include "transport/buffer_exchange.hpp"

namespace troupe {

/// An optional ability of a link: sending a payload from the owner's own buffer, with no copy into a slot.
/// The owner's other requests may wait in a queue before they reach the link. `lend` and `reclaim` are direct
/// calls, because the buffer is the user's, and the link must have let go of it by the time the user's call
/// finishes.
class PayloadBorrower {
 public:
  /// Below this size, copying a payload into its slot is faster than sending it apart from its header.
  static constexpr std::size_t min_bytes = 32U << 10;

  /// Makes `payload` the content of an outgoing frame, in place of the frame's slot. `frame` is the number of
  /// frames sent before that one. Call it before the frame is put. The memory must not change until
  /// `reclaim`.
  virtual void lend(std::uint64_t frame, std::span<const std::byte> payload) = 0;
  /// Ends the link's use of all lent memory. Lent payloads that the peer may not have received yet are copied
  /// into their slots, from which they can still be sent.
  virtual void reclaim() = 0;
  /// Asks the link to receive a payload straight into `place`. That applies to the next frame that has the
  /// signature, the turn and the size of `header`, and lasts until such a frame arrives or `reclaim` is
  /// called. The frame's `payload` shows whether the link did so. `frames_seen` is the number of frames that
  /// have reached the owner. If the link has delivered more, the wanted one may be among them, so it does
  /// nothing.
  virtual void expect(std::uint64_t /*frames_seen*/, const FrameHeader& /*header*/, std::byte* /*place*/) {}

 protected:
  ~PayloadBorrower() = default;
};

/// Supplies the memory of outgoing frames on a link whose slots have none of their own.
class PayloadAllocator {
 public:
  /// Returns room for the payload of an outgoing frame. `frame` is the number of frames sent before that one.
  /// The frame may turn out shorter than `bytes`. Asking again for the same frame and size gives the same
  /// room.
  virtual std::byte* allocate(std::uint64_t frame, std::size_t bytes) = 0;

 protected:
  ~PayloadAllocator() = default;
};

/// A ring of `geometry.send_depth` slots, which the owner fills in turn. A slot can be used again once the
/// peer has released the frame that was in it. The pointers stay valid for as long as the link lives.
struct Outbox {
  /// Null if the link has no slots, and so carries notices only, or if it has an `allocator`.
  std::byte* first_slot = nullptr;
  /// The distance in bytes from one slot to the next.
  std::size_t stride = 0;
  Geometry geometry;
  /// How this link can reach the peer's windows (memory that the peer has allocated for direct access): not
  /// at all, by mapping them, or by RDMA.
  WindowPath windows = WindowPath::none;
  /// If not null, large payloads go into the buffers that it hands out, instead of into their slots.
  BufferExchange* buffer_exchange = nullptr;
  /// If not null, the link can send large payloads from the owner's own buffers.
  PayloadBorrower* borrower = nullptr;
  PayloadAllocator* allocator = nullptr;
};

}  // namespace troupe
