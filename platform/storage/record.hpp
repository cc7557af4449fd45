// The binary form of a queue's entry, which is used both in the gateway's on-disk log and on links between
// gateways.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace troupe::storage {

/// The fixed part of a record. The body follows it: the name of a dead letter's original queue
/// (`source_bytes`), the message's header (`header_bytes`), and the payload (`bytes`).
struct RecordHeader {
  [[nodiscard]] std::size_t body_bytes() const { return std::size_t{source_bytes} + header_bytes + bytes; }

  /// The record's number in its queue's order of arrival. Serials increase, and may have gaps.
  std::uint64_t serial = 0;
  /// The transaction number, by which a merge restores the order of messages.
  std::uint64_t transaction = 0;
  /// `owner` and `generation` identify the producer's flush that waits for this message. `owner` is 0 if no
  /// flush does.
  std::uint64_t owner = 0;
  std::uint32_t generation = 0;
  /// The sequence number that the producer gave the message. All copies of a message share it.
  std::uint32_t sequence = 0;
  std::uint32_t bytes = 0;
  /// The label that the producer attached to the message.
  std::uint32_t label = 0;
  std::uint16_t header_bytes = 0;
  /// The message's flags, such as "end of stream". docs/gateway-log.md lists them.
  std::uint16_t flags = 0;
  // These describe a dead letter: the length of its original queue's name, why it was dead-lettered, and how
  // often it was delivered. They are 0 for other messages.
  std::uint8_t source_bytes = 0;
  std::uint8_t reason = 0;
  std::uint8_t attempts = 0;
  std::uint8_t reserved = 0;
};

static_assert(sizeof(RecordHeader) == 48 && std::has_unique_object_representations_v<RecordHeader>);

}  // namespace troupe::storage
