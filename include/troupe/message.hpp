// The messages of a gateway, Troupe's message broker. A producer writes into a `Loan`, and a consumer reads a
// `Message`. Both point into shared memory, and each has a payload and an optional small header for the
// program's own use.
//
// A message that cannot be processed becomes a "dead letter", and moves to a queue for such messages.
// `max_deliveries` and `ack_timeout` are settings of a queue; see docs/gateway-file.md.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <troupe/detail/export.hpp>
#include <troupe/options.hpp>
#include <utility>

namespace troupe {

namespace detail {
class ProducerEnd;
class ConsumerEnd;
}  // namespace detail

// The largest payload, and the largest header.
inline constexpr std::size_t most_message_bytes = std::size_t{64} << 20;
inline constexpr std::size_t most_header_bytes = 256;

/// Writable room for one message, borrowed from a producer's pool of shared memory, and aligned to 64 bytes.
/// Fill it, and pass it to `Producer::send`. Destroying a loan that was not sent returns the room to the
/// pool.
class TROUPE_API Loan {
 public:
  Loan() = default;
  Loan(Loan&& other) noexcept
      : owner_(std::move(other.owner_)),
        handle_(other.handle_),
        header_(std::exchange(other.header_, {})),
        payload_(std::exchange(other.payload_, {})) {}
  Loan& operator=(Loan&& other) noexcept {
    Loan(std::move(other)).swap(*this);
    return *this;
  }
  ~Loan() {
    if (owner_) give_back();
  }

  // `data`, `size`, `begin` and `end` cover the payload.
  [[nodiscard]] std::byte* data() const { return payload_.data(); }
  [[nodiscard]] std::size_t size() const { return payload_.size(); }
  [[nodiscard]] std::byte* begin() const { return data(); }
  [[nodiscard]] std::byte* end() const { return data() + size(); }
  [[nodiscard]] std::span<std::byte> header() const { return header_; }

  /// Shortens the payload to `bytes`. Throws if the payload is smaller than that.
  void truncate(std::size_t bytes);

 private:
  friend detail::ProducerEnd;
  void give_back() noexcept;
  void swap(Loan& other) noexcept {
    owner_.swap(other.owner_);
    std::swap(handle_, other.handle_);
    std::swap(header_, other.header_);
    std::swap(payload_, other.payload_);
  }

  std::shared_ptr<detail::ProducerEnd> owner_;
  /// Identifies the loan to its producer.
  std::uint32_t handle_ = 0;
  std::span<std::byte> header_;
  std::span<std::byte> payload_;
};

/// Says where a message in a dead-letter queue came from, and why it could not be delivered there.
struct DeadLetter {
  enum class Reason : std::uint8_t {
    /// A consumer called `reject`.
    rejected,
    // In the other cases, the message reached its queue's `max_deliveries`. The reason says how the last
    // delivery ended.
    returned,       // the consumer dropped the message, or closed
    timed_out,      // the consumer did not answer within `ack_timeout`
    consumer_lost,  // the consumer died
  };

  /// The queue that the message came from.
  std::string queue;
  Reason reason = Reason::rejected;
  /// How many times that queue delivered the message.
  int attempts = 0;
};

/// Returns the enumerator's name, such as "timed_out".
TROUPE_API std::string_view name_of(DeadLetter::Reason reason);

/// A message that a consumer has received. Its bytes are read-only, and are valid until `ack` or `reject`. If
/// the message is destroyed without either call, the queue delivers it again.
class TROUPE_API Message {
 public:
  Message() = default;
  Message(Message&& other) noexcept
      : owner_(std::move(other.owner_)), delivery_(std::exchange(other.delivery_, {})) {}
  Message& operator=(Message&& other) noexcept {
    Message(std::move(other)).swap(*this);
    return *this;
  }
  ~Message() {
    if (owner_) give_back();
  }

  // `data`, `size`, `begin` and `end` cover the payload.
  [[nodiscard]] const std::byte* data() const { return delivery_.payload.data(); }
  [[nodiscard]] std::size_t size() const { return delivery_.payload.size(); }
  [[nodiscard]] const std::byte* begin() const { return data(); }
  [[nodiscard]] const std::byte* end() const { return data() + size(); }
  [[nodiscard]] std::span<const std::byte> header() const { return delivery_.header; }

  // The producer sets these two in `SendOptions`. The transaction is a sequence number, which the queue
  // assigns if the producer did not. The label is a number of the producer's choice, which can steer routing.
  [[nodiscard]] std::uint64_t transaction() const { return delivery_.transaction; }
  [[nodiscard]] std::uint32_t label() const { return delivery_.label; }
  /// How many times this queue has delivered the message, counting this delivery.
  [[nodiscard]] int deliveries() const { return delivery_.deliveries; }
  /// True if the message is out of order. A merge, which sorts the messages of several queues by transaction,
  /// had already gone past this one's number when it arrived.
  [[nodiscard]] bool late() const { return delivery_.late; }
  /// True for the marker that follows the last message, once the queue's producers have called `end`. The
  /// marker has no bytes, and needs no `ack`.
  [[nodiscard]] bool end_of_stream() const { return delivery_.end_of_stream; }
  /// Null unless the message is a dead letter. The pointer is valid as long as the message's bytes are.
  [[nodiscard]] const DeadLetter* dead_letter() const { return delivery_.dead_letter; }

  /// Asks for more time to process. Restarts the queue's `ack_timeout` for every message that this consumer
  /// holds, and makes the timeout at least `time`.
  void extend(Seconds time = Seconds::zero());

  /// Tells the queue that the message has been processed. Does not wait. After `ack` or `reject`, another
  /// call of either does nothing.
  void ack();
  /// Moves the message to the dead-letter queue. Does not wait.
  void reject();

 private:
  friend detail::ConsumerEnd;
  /// What the consumer read from the gateway about one delivery.
  struct Delivery {
    std::span<const std::byte> header;
    std::span<const std::byte> payload;
    std::uint64_t transaction;
    std::uint32_t label;
    /// Identifies the delivery to the gateway, in the acknowledgement.
    std::uint32_t handle;
    int deliveries;
    bool late;
    bool end_of_stream;
    /// True if the next delivery belongs to the same batch.
    bool batch_continues;
    /// True for the end of a stream that has messages missing.
    bool incomplete;
    const DeadLetter* dead_letter;
    /// Which of the consumer's successive connections delivered the message, and its position among that
    /// connection's deliveries. Together they give the order of arrival.
    std::uint32_t connection;
    std::uint64_t position;
  };

  void give_back() noexcept;
  void swap(Message& other) noexcept {
    owner_.swap(other.owner_);
    std::swap(delivery_, other.delivery_);
  }

  std::shared_ptr<detail::ConsumerEnd> owner_;
  Delivery delivery_{};
};

}  // namespace troupe
