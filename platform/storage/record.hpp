// A queue's entry as it lies in the log and as it crosses a link between gateways.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace troupe::storage {

/// The record's body follows: `source_bytes` of a queue's name, the message's header, and its payload.
struct RecordHeader {
  [[nodiscard]] std::size_t body_bytes() const { return std::size_t{source_bytes} + header_bytes + bytes; }

  /// Its place in its queue's order of arrival. Serials rise, and may have gaps.
  std::uint64_t serial = 0;
  std::uint64_t transaction = 0;
  /// With `generation`, names the flush that waits for this message; 0 if none does.
  std::uint64_t owner = 0;
  std::uint32_t generation = 0;
  /// The producer's number for the message, which its copies share.
  std::uint32_t sequence = 0;
  std::uint32_t bytes = 0;
  std::uint32_t label = 0;
  std::uint16_t header_bytes = 0;
  /// As in a MessageDescriptor.
  std::uint16_t flags = 0;
  // For a dead letter; 0 otherwise.
  std::uint8_t source_bytes = 0;
  std::uint8_t reason = 0;
  std::uint8_t attempts = 0;
  std::uint8_t reserved = 0;
};

static_assert(sizeof(RecordHeader) == 48 && std::has_unique_object_representations_v<RecordHeader>);

}  // namespace troupe::storage
