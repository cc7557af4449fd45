// The frame, which is the unit of data on a link between two ranks or two gateways. A frame is a header and a
// payload. The payload fills at most one slot, which is one of the link's fixed-size buffers.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "messages/signature.hpp"

namespace troupe {

enum class FrameKind : std::uint8_t {
  chunk,  // Part of a collective's data, or of a large message after its `clear`.
  // Point-to-point messages.
  eager,     // A whole small message, sent without waiting for a matching receive.
  envelope,  // Announces a message (request to send). The data follows after `clear`.
  clear,     // Clear to send: the envelope numbered `signature.call` has matched a receive.
  refund,    // Returns `signature.count` of the sender's budget for eager messages.
  // Zero-copy collectives, whose buffers lie in windows (memory that peers can access directly).
  lent,    // The chunk is in the sender's window, and the payload is its WindowLocation.
  landed,  // The sender has already written the chunk into the receiver's output buffer.
  offer,   // The payload is an OutputOffer: the receiver may write into the sender's output buffer.
  // One-sided calls on a link that cannot access the peer's window directly. `signature.call` is the window's
  // id, and `signature.count` is an offset in the window.
  store,       // Part of the data of a put.
  last_store,  // The last part of a put, which the target must answer.
  stored,      // Answers `last_store`: the put is complete.
  fetch,       // Requests a get. The payload is the number of bytes.
  fetched,     // Answers `fetch` with data.
  refused,     // Answers a put or a get whose window has been freed.
  signal,      // A one-sided signal, whose number is in `signature.root_or_tag`.
  // Only a StreamLink sends these, and they take no slot. In them, `sequence` is the number of notices that
  // the sender has received.
  credit,  // Carries only `freed` and `sequence`.
  notice,  // The body is a control message.
  last,    // The sender is closing the link on purpose.
};

struct FrameHeader {
  /// Identifies the call that the frame belongs to. The receiver compares it with its own call.
  Signature signature;
  // The link fills in `sequence` and `freed`. Both wrap around.
  std::uint32_t sequence = 0;  // How many frames were sent before this one.
  std::uint32_t freed = 0;     // How many frames of the opposite direction the sender has released.
  std::uint32_t bytes = 0;     // The size of the payload.
  FrameKind kind = FrameKind::chunk;
  /// Nonzero if the sender is waiting for this frame to be released, so that the receiver must report that
  /// promptly.
  std::uint8_t urgent = 0;
  /// Nonzero if the payload is not in the slot, but in an exchanged buffer whose number the slot holds. Only
  /// shared-memory links exchange buffers.
  std::uint16_t exchanged = 0;
};

// Headers are sent exactly as they are laid out in memory.
static_assert(std::endian::native == std::endian::little);
static_assert(sizeof(FrameHeader) == 48 && std::has_unique_object_representations_v<FrameHeader>);

/// A position in one of the sender's windows: the window's id, and an offset in bytes.
struct WindowLocation {
  std::uint64_t window = 0;
  std::uint64_t offset = 0;
};

/// Tells a peer where the output buffer of the sender's collective lies, so that the peer can write results
/// straight into it. If the output's blocks have unequal sizes, the offset of each block, in elements,
/// follows this struct.
struct OutputOffer {
  WindowLocation start;
  std::uint64_t bytes = 0;
  /// Nonzero if the output buffer holds only one of the collective's blocks, as in a reduce-scatter.
  std::uint64_t single = 0;
};

/// A view of a frame that has arrived. It stays valid until the frame's slot is released.
struct Frame {
  const FrameHeader* header = nullptr;  // A private copy, which the peer cannot change.
  const std::byte* payload = nullptr;
};

}  // namespace troupe
