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
inline constexpr int max_prefetch = 4096;
inline constexpr std::size_t max_pool_bytes = std::size_t{64} << 30;

/// A message's descriptor. In its pool lie the header and then, from the next whole line, the payload.
struct MessageDescriptor {
  /// To a consumer, its `transaction` tells it from other ends.
  static constexpr std::uint8_t ends_stream = 1;
  static constexpr std::uint8_t late = 2;
  static constexpr std::uint8_t batch_continues = 4;
  /// No message: `transaction`, and the `label` transactions after it, have no result.
  static constexpr std::uint8_t no_result = 8;
  /// With `ends_stream`: some of the stream's messages are missing.
  static constexpr std::uint8_t incomplete = 16;
  /// No message: the next one is a dead letter. `handle` is its queue's QueueName, `label` the reason, and
  /// `deliveries` the attempts.
  static constexpr std::uint8_t dead_letter = 32;
  /// The message took several routes.
  static constexpr std::uint8_t copied = 64;
  /// A dynamic group chose this queue for the message, and may choose again.
  static constexpr std::uint8_t movable = 128;

  [[nodiscard]] std::size_t start() const { return line * line_bytes; }
  [[nodiscard]] std::size_t header_room() const {
    return (header_bytes + line_bytes - 1) / line_bytes * line_bytes;
  }
  [[nodiscard]] std::size_t extent() const { return header_room() + bytes; }

  std::uint64_t transaction = 0;
  std::uint32_t line = 0;
  std::uint32_t bytes = 0;
  std::uint32_t label = 0;
  /// From a producer, the generation of its messages. Each flush starts a new one.
  std::uint32_t pool = 0;
  /// Its sender's name for it, which comes back in the answer.
  std::uint32_t handle = 0;
  std::uint16_t header_bytes = 0;
  std::uint8_t deliveries = 0;
  std::uint8_t flags = 0;
};

/// From best to worst.
enum class Disposition : std::uint8_t { acknowledged, dead_lettered, dropped };

/// To a producer: nobody reads this message in its pool any more.
struct Freed {
  std::uint32_t handle = 0;
  /// Not 0 if it need never be sent again: it was acknowledged everywhere, and left nothing behind.
  std::uint32_t done = 0;
};

/// From a consumer.
struct Ack {
  /// `unread` gives back a message that the program has not seen. `took_end` has no ticket.
  enum Kind : std::uint32_t {
    ack,
    reject,
    retry,
    unread,
    took_end
  };  // NOLINT(performance-enum-size): no padding

  std::uint32_t handle = 0;
  std::uint32_t kind = ack;
};

// On a client's socket. It sends one request, with its memory if it is to produce or consume.

struct Request {
  enum class Kind : std::uint8_t { produce, consume, change, configuration, status, ping };

  Kind kind = Kind::status;
  /// The queue, or the edits.
  std::string text{};
  std::uint64_t pool_bytes = 0;
  int prefetch = 0;
  /// Random, and the same for all clients of one process. A process id means nothing in another container.
  std::uint64_t process = 0;
  /// Random, and the same each time that a producer connects.
  std::uint64_t producer = 0;
  // A producer numbers what it sends, from 1. These two are for one that connects again.
  /// It has let go of all up to here.
  std::uint64_t committed = 0;
  /// It has told its program that all up to here was admitted.
  std::uint64_t admitted = 0;
  bool reconnects = false;
  /// Its end of the stream is among those that it has let go of.
  bool ended = false;
  int protocol = protocol_version;
};

struct TextReply {
  std::string text;
};

/// Comes with the gateway's side of the rings.
struct Admission {
  std::uint64_t largest_message = 0;
  /// The gateway has all of this producer's up to here, so its ring starts with the next.
  std::uint64_t sequence = 0;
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
struct AdmissionClosed {};

/// Comes before the first dead letter from that queue.
struct QueueName {
  std::uint32_t id = 0;
  std::string name;
};

/// Asks a consumer to give back what it has only prefetched.
struct RecallPrefetched {};

/// Tells a consumer why no more comes. An empty text takes that back.
struct ProducerLost {
  std::string text;
  /// The time for a replacement is over.
  bool overdue = false;
};

using ControlMessage = std::variant<Fault, Request, TextReply, Admission, NewPool, PoolGone, AdmissionClosed,
                                    QueueName, RecallPrefetched, ProducerLost>;

// On a channel between gateways, each end first sends an `envelope` frame with a Resume. The sender's `chunk`
// frames then hold log records, each followed by its body in as many frames as that takes. Each of the
// receiver's frames holds a Progress. FlushNotes go as notices, which a full queue does not hold up.

struct Resume {
  /// Names the sender's series of serials. It stays the same for as long as the sender keeps its state.
  std::uint64_t sender = 0;
};

struct Progress {
  /// The receiver has all serials below this.
  std::uint64_t received = 0;
  /// It would still have these after a power cut, or its consumers have acknowledged them.
  std::uint64_t committed = 0;
};

static_assert(sizeof(MessageDescriptor) == 32 && std::has_unique_object_representations_v<MessageDescriptor>);

}  // namespace troupe::gateway
