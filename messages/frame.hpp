// The frame, which is the unit of data on a link between two ranks or two gateways. A frame is a header and a
// payload. It occupies a slot, one of the link's fixed-size buffers, until the receiver has read it and
// "releases" it. The sender may then use the slot again.
//
// Each header has a Signature (signature.hpp), which describes the call that the frame belongs to. Some kinds
// of frame reuse its fields, as noted below.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "messages/signature.hpp"

namespace troupe {

enum class FrameKind : std::uint8_t {
  chunk,  // A piece of a collective's data, or of a large message's data.
  // The same for a collective that overlaps with others, and runs as turns (see `FrameHeader::turn`).
  turn_chunk,   // The sender has finished all earlier turns and calls.
  early_chunk,  // The sender has yet to finish an earlier turn, and may send frames of that after this one.
  // Point-to-point messages.
  eager,        // A whole small message, sent without waiting for a matching receive.
  eager_batch,  // Several such messages that had to wait for credit, each as its Signature and payload.
  fragment,     // The next part of one such message.
  envelope,     // Announces a message (request to send). The data follows after `clear`.
  clear,        // Clear to send: the envelope numbered `signature.call` has matched a receive, which
                // takes `signature.count` of its elements.
  refund,       // The peer may send `signature.count` more bytes of eager messages.
  withdraw,     // Asks the peer to drop the envelope numbered `signature.call`, unless it has matched.
  withdrawn,    // Answers `withdraw` if the envelope has been dropped.
  // Zero-copy collectives, whose buffers lie in windows (memory that peers can access directly).
  lent,    // The chunk is in the sender's window, and the payload is its WindowLocation.
  landed,  // The sender has already written the chunk into the receiver's output buffer.
  offer,   // The payload is an OutputOffer: the receiver may write into the sender's output buffer.
  // One-sided calls. A put or a get uses frames only if it cannot access the peer's window directly. In a
  // request, `signature.call` is the window's id, and `signature.count` is a byte offset in the window.
  store,       // Part of the data of a put.
  last_store,  // The last part of a put, which the target must answer.
  stored,      // Answers `last_store`: the put is complete.
  fetch,       // Requests a get. The payload is the number of bytes.
  fetched,     // Answers `fetch` with data.
  refused,     // Answers a put or a get whose window has been freed.
  signal,      // A one-sided signal, whose number is in `signature.root_or_tag`.
  // Only a link over a byte stream, such as MMIO, sends these, and they take no slot.
  credit,  // Reports released slots in `freed`, when there is no other frame to carry that.
  notice,  // The payload is a notice.

};

/// Whether the frame's payload is a piece of a call's data.
constexpr bool is_chunk(FrameKind kind) { return kind <= FrameKind::early_chunk; }

struct FrameHeader {
  /// Identifies the call that the frame belongs to. The receiver compares it with its own call.
  Signature signature;
  // The link fills in `sequence` and `freed`. Both wrap around.
  std::uint32_t sequence = 0;  // How many frames were sent before this one.
  std::uint32_t freed = 0;     // How many frames of the opposite direction the sender has released.
  std::uint32_t bytes = 0;     // The size of the payload.
  FrameKind kind = FrameKind::chunk;
  /// Nonzero if the sender is waiting for this frame to be released. The receiver must then report the
  /// release promptly, where it would otherwise wait to report several together.
  std::uint8_t urgent = 0;
  /// Nonzero if the payload is not in the slot, but in one of the buffers that the ends of a shared-memory
  /// link pass back and forth (transport/buffer_exchange.hpp). The slot then holds that buffer's number.
  std::uint8_t exchanged = 0;
  /// The low bits of the number of the chunk's turn. A turn is a plan applied to one chunk of each block. It
  /// may be left 0 in a small frame of kind `chunk`.
  std::uint8_t turn = 0;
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
/// straight into it. A collective's data is divided into blocks, usually one for each rank. If they are not
/// equal and contiguous, one 64-bit offset for each rank, in elements, follows this struct.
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
