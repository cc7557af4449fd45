// The messages between a gateway (Troupe's message broker) and its clients, and between two gateways.
//
// A client is a producer or a consumer on the gateway's host. Message data stays in a pool, which is a shared
// memory area that its owner writes and others read. Fixed-size records (MessageDescriptor, Freed and Ack)
// pass through a pair of shared rings. Rarer control messages pass over the client's Unix socket.
//
// A stream is a queue's messages up to an end marker. A transaction is a number that a message and the
// results computed from it share, by which a merge can put results back in order. A dead letter is a message
// that consumers rejected or failed on.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <type_traits>
#include <variant>

#include "messages/notice.hpp"
#include "messages/protocol.hpp"

namespace troupe::gateway {

/// Pools are divided into lines of this size.
inline constexpr std::size_t line_bytes = 64;
inline constexpr int max_prefetch = 4096;
inline constexpr std::size_t max_pool_bytes = std::size_t{64} << 30;

/// Says where a message lies in a pool, and carries its metadata. In the pool, the message's header comes
/// first, and its payload starts at the next line boundary.
struct MessageDescriptor {
  /// The descriptor marks the end of a stream. For a consumer, `transaction` distinguishes this end from
  /// other ends.
  static constexpr std::uint8_t ends_stream = 1;
  /// The message reached an ordered merge after the merge had already moved past its transaction.
  static constexpr std::uint8_t late = 2;
  /// The next message belongs to the same batch.
  static constexpr std::uint8_t batch_continues = 4;
  /// Not a message. It reports that `transaction`, and the `label` transactions after it, produced no result.
  static constexpr std::uint8_t no_result = 8;
  /// Set together with `ends_stream` if some of the stream's messages are missing.
  static constexpr std::uint8_t incomplete = 16;
  /// Not a message. It says that the next message is a dead letter. `handle` is the QueueName id of the queue
  /// that it came from, `label` is the reason, and `deliveries` is the number of attempts.
  static constexpr std::uint8_t dead_letter = 32;
  /// The gateway sent the message along several routes.
  static constexpr std::uint8_t copied = 64;
  /// A dynamic group of routes chose this queue for the message, and may still move the message to another
  /// queue.
  static constexpr std::uint8_t movable = 128;

  /// The message's offset in its pool.
  [[nodiscard]] std::size_t start() const { return line * line_bytes; }
  [[nodiscard]] std::size_t header_room() const {
    return (header_bytes + line_bytes - 1) / line_bytes * line_bytes;
  }
  /// The bytes that the message occupies in its pool.
  [[nodiscard]] std::size_t extent() const { return header_room() + bytes; }

  std::uint64_t transaction = 0;
  /// The first line of the message in its pool.
  std::uint32_t line = 0;
  /// The size of the payload.
  std::uint32_t bytes = 0;
  std::uint32_t label = 0;
  /// To a consumer, the id of the pool (see NewPool). From a producer, which has only one pool, the message's
  /// flush generation: each flush starts a new generation.
  std::uint32_t pool = 0;
  /// The sender's handle for the message, which comes back in the Freed or Ack that answers it.
  std::uint32_t handle = 0;
  std::uint16_t header_bytes = 0;
  std::uint8_t deliveries = 0;
  std::uint8_t flags = 0;
};

/// What finally happened to a message, ordered from best to worst.
enum class Disposition : std::uint8_t { acknowledged, dead_lettered, dropped };

/// Tells a producer that nobody will read this message from the producer's pool any more.
struct Freed {
  std::uint32_t handle = 0;
  /// Nonzero if the producer will never have to resend the message, because every recipient acknowledged it
  /// and no stored state depends on it.
  std::uint32_t done = 0;
};

/// A consumer's answer to one delivered message.
struct Ack {
  /// `unread` returns a prefetched message that the program has not seen. `took_end` says that the program
  /// has received the end of a stream, and uses no handle.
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

// The control messages on a client's socket.

/// The first message on a connection, and the only one that a client sends apart from wake-ups. A producer or
/// a consumer attaches its shared memory to it.
struct Request {
  enum class Kind : std::uint8_t { produce, consume, change, configuration, status, ping };

  Kind kind = Kind::status;
  /// The queue's name for `produce` and `consume`, or the edits to the configuration for `change`.
  std::string text{};
  std::uint64_t pool_bytes = 0;
  int prefetch = 0;
  /// A random id that all clients in one process share. A process id would mean nothing in another container.
  std::uint64_t process = 0;
  /// A random id that a producer keeps when it reconnects.
  std::uint64_t producer = 0;
  // A producer numbers its messages from 1. When it reconnects, the next two fields say how far it had got.
  /// The producer no longer keeps the messages up to this number, so it cannot resend them.
  std::uint64_t committed = 0;
  /// The producer has told its program that the gateway admitted all messages up to this number.
  std::uint64_t admitted = 0;
  bool reconnects = false;
  /// The producer has sent the end of its stream, and `committed` covers that end.
  bool ended = false;
  int protocol = protocol_version;
};

/// The reply to a request other than `produce` or `consume`.
struct TextReply {
  std::string text;
};

/// Accepts a producer or a consumer. The gateway's side of the rings is attached as a file descriptor.
struct Admission {
  std::uint64_t largest_message = 0;
  /// The gateway already has this producer's messages up to this number, so the producer's ring starts with
  /// the next.
  std::uint64_t sequence = 0;
};

/// Introduces a pool to a consumer before the first message that lies in it. The memory is attached as a file
/// descriptor.
struct NewPool {
  std::uint32_t pool = 0;
  std::uint64_t bytes = 0;
};

/// Tells a consumer that no more messages will come from a pool.
struct PoolGone {
  std::uint32_t pool = 0;
};

/// Tells a producer that the gateway is draining, and admits no more of its messages.
struct AdmissionClosed {};

/// Gives a consumer the name of a queue, before the first dead letter from that queue.
struct QueueName {
  std::uint32_t id = 0;
  std::string name;
};

/// Asks a consumer to return the messages that it has prefetched but not yet given to its program.
struct RecallPrefetched {};

/// Tells a consumer that messages have stopped because a producer was lost. An empty text withdraws the
/// report.
struct ProducerLost {
  std::string text;
  /// The time allowed for another producer to replace the lost one has run out.
  bool overdue = false;
};

using ControlMessage = std::variant<Fault, Request, TextReply, Admission, NewPool, PoolGone, AdmissionClosed,
                                    QueueName, RecallPrefetched, ProducerLost>;

// The messages on a gateway channel, which connects two gateways. Each end first sends an `envelope` frame
// that holds a Resume. After that, the sender's `chunk` frames hold log records, each followed by its body in
// as many frames as it needs. Each frame from the receiver holds a Progress. Flush requests and their answers
// travel as notices, so that a full queue does not delay them.

struct Resume {
  /// Identifies the sender's sequence of serial numbers. It stays the same for as long as the sender keeps
  /// its state.
  std::uint64_t sender = 0;
};

struct Progress {
  /// The receiver has all records whose serial numbers are below this.
  std::uint64_t received = 0;
  /// Records below this would survive a power cut at the receiver, or its consumers have acknowledged them.
  std::uint64_t committed = 0;
};

static_assert(sizeof(MessageDescriptor) == 32 && std::has_unique_object_representations_v<MessageDescriptor>);

}  // namespace troupe::gateway
