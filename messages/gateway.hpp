// What passes between a gateway and its clients, and between two gateways.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <type_traits>
#include <variant>

#include "messages/notice.hpp"
#include "messages/protocol.hpp"

namespace troupe::gateway {

inline constexpr std::size_t line_bytes = 64;
inline constexpr int most_prefetch = 4096;
inline constexpr std::size_t most_pool_bytes = std::size_t{64} << 30;

/// A message's descriptor. In its pool lie the header and then, from the next whole line, the payload.
struct MessageDescriptor {
  static constexpr std::uint8_t ends_stream = 1;
  static constexpr std::uint8_t late = 2;
  static constexpr std::uint8_t batch_goes_on = 4;

  [[nodiscard]] std::size_t start() const { return line * line_bytes; }
  [[nodiscard]] std::size_t header_room() const {
    return (header_bytes + line_bytes - 1) / line_bytes * line_bytes;
  }
  [[nodiscard]] std::size_t extent() const { return header_room() + bytes; }

  std::uint64_t transaction = 0;
  std::uint32_t line = 0;
  std::uint32_t bytes = 0;
  std::uint32_t label = 0;
  std::uint32_t pool = 0;
  /// Its sender's name for it, which comes back in the answer.
  std::uint32_t ticket = 0;
  std::uint16_t header_bytes = 0;
  std::uint8_t deliveries = 0;
  std::uint8_t flags = 0;
};

/// From best to worst.
enum class Fate : std::uint8_t { acknowledged, dead_lettered, dropped };

/// To a producer. A message is settled when its fate is known, and freed when nobody can read it any more.
struct Report {
  std::uint32_t ticket = 0;
  Fate fate = Fate::acknowledged;
  bool settled = false;
  bool freed = false;
};

/// From a consumer.
struct Ack {
  enum Kind : std::uint32_t { ack, reject, retry };  // NOLINT(performance-enum-size): it has no padding

  std::uint32_t ticket = 0;
  std::uint32_t kind = ack;
};

// On a client's socket. It sends one request, with its memory if it is to produce or consume.

struct Request {
  enum class Kind : std::uint8_t { produce, consume, change, configuration, status, greet };

  Kind kind = Kind::status;
  /// The queue, or the edits.
  std::string text{};
  std::uint64_t pool_bytes = 0;
  int prefetch = 0;
  int protocol = protocol_version;
};

struct Answer {
  std::string text;
};

/// Comes with the gateway's side of the rings.
struct Admission {
  std::uint64_t largest_message = 0;
};

/// Comes with the memory.
struct NewPool {
  std::uint32_t pool = 0;
  std::uint64_t bytes = 0;
};

struct PoolGone {
  std::uint32_t pool = 0;
};

/// The gateway is draining, and admits no more from this producer.
struct Barred {};

using Word = std::variant<Fault, Request, Answer, Admission, NewPool, PoolGone, Barred>;

// On a channel between gateways, each end first sends an `envelope` frame with a Resume. Then the sender's
// `chunk` frames hold Records, and `signature.count` says how many Settlements it has read. The receiver's
// hold Settlements, and `signature.count` is the number below which it has every message.

struct Resume {
  /// Each end's incarnation, as far as it is known.
  std::uint64_t sender = 0;
  std::uint64_t receiver = 0;
  /// As `signature.count` in later frames.
  std::uint64_t position = 0;
};

/// The descriptor's `extent` of bytes follows, in as many frames as it takes.
struct Record {
  std::uint64_t number = 0;
  MessageDescriptor descriptor;
};

struct Settlement {
  std::uint64_t number : 62;
  std::uint64_t fate : 2;
};

static_assert(sizeof(MessageDescriptor) == 32 && std::has_unique_object_representations_v<Record>);

}  // namespace troupe::gateway
