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
  // These two exist on sockets only, and take no slot.
  credit,
  notice,
};

struct FrameHeader {
  Signature signature;
  // The link fills these two in. Both wrap.
  std::uint32_t sequence = 0;  // frames sent before this one
  std::uint32_t freed = 0;     // slots of the opposite direction that the sender has released
  std::uint32_t bytes = 0;
  FrameKind kind = FrameKind::chunk;
  std::uint8_t padding = 0;
  /// Where in its slot the payload starts, in cache lines. Always 0 unless the outbox is shared.
  std::uint16_t line = 0;

  static constexpr std::size_t line_bytes = 64;
  [[nodiscard]] std::size_t offset() const { return line * line_bytes; }
};

// Headers travel as they lie in memory.
static_assert(std::endian::native == std::endian::little);
static_assert(sizeof(FrameHeader) == 48 && std::has_unique_object_representations_v<FrameHeader>);

/// A frame that has arrived. It stays valid until its slot is released.
struct Frame {
  const FrameHeader* header = nullptr;  // a private copy, which the peer cannot change
  const std::byte* payload = nullptr;
};

}  // namespace troupe
