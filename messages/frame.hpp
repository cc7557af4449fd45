// The unit of data on a channel: a header, and up to one slot of payload.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "messages/signature.hpp"

namespace troupe {

enum class FrameKind : std::uint8_t {
  chunk,     // part of a collective, or of a message that was cleared
  eager,     // a whole small message
  envelope,  // announces a message, whose data waits for `clear`
  clear,     // the envelope numbered `signature.call` has found its receive
  refund,    // eager messages costing `signature.count` have been received
  // A collective's frames where there are windows.
  lent,    // the slot has an Excerpt: the chunk lies in the sender's window
  landed,  // the chunk is in the receiver's output already
  offer,   // the slot has an Offering: where in its window the sender's output lies
  // One-sided calls that have no direct way. `signature.call` is the window, and `count` an offset in it.
  store,       // part of a put
  last_store,  // is answered
  stored,
  fetch,  // the slot has the number of bytes
  fetched,
  refused,  // answers a store or a fetch: the window has been freed
  signal,   // `signature.root_or_tag` is its number
  // These exist on byte streams only, and take no slot. `sequence` counts the notices that the sender has
  // had.
  credit,
  notice,
  last,  // the sender is closing the link
};

struct FrameHeader {
  Signature signature;
  // The link fills these two in. Both wrap.
  std::uint32_t sequence = 0;  // frames sent before this one
  std::uint32_t freed = 0;     // slots of the opposite direction that the sender has released
  std::uint32_t bytes = 0;
  FrameKind kind = FrameKind::chunk;
  /// Not 0 if the sender waits for this frame's release, and so must hear of it promptly.
  std::uint8_t urgent = 0;
  /// Not 0 if the payload is in a buffer that the slot names. Only shared memory has those.
  std::uint16_t exchanged = 0;
};

// Headers travel as they lie in memory.
static_assert(std::endian::native == std::endian::little);
static_assert(sizeof(FrameHeader) == 48 && std::has_unique_object_representations_v<FrameHeader>);

struct WindowLocation {
  std::uint64_t window = 0;
  std::uint64_t offset = 0;
};

/// For unequal parts, each one's offset in elements follows.
struct OutputOffer {
  WindowLocation start;
  std::uint64_t bytes = 0;
  /// Not 0 if the output holds one block alone.
  std::uint64_t single = 0;
};

/// A frame that has arrived. It stays valid until its slot is released.
struct Frame {
  const FrameHeader* header = nullptr;  // a private copy, which the peer cannot change
  const std::byte* payload = nullptr;
};

}  // namespace troupe
