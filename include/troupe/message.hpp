// The buffers that pass through a gateway's queues.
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

inline constexpr std::size_t most_message_bytes = std::size_t{64} << 20;
inline constexpr std::size_t most_header_bytes = 256;

/// Room for one message in a producer's pool, aligned to 64 bytes. Dropping it unsent gives the room back.
class TROUPE_API Loan {
 public:
  Loan() = default;
  Loan(Loan&& other) noexcept
      : owner_(std::move(other.owner_)),
        ticket_(other.ticket_),
        header_(std::exchange(other.header_, {})),
        payload_(std::exchange(other.payload_, {})) {}
  Loan& operator=(Loan&& other) noexcept {
    Loan(std::move(other)).swap(*this);
    return *this;
  }
  ~Loan() {
    if (owner_) give_back();
  }

  [[nodiscard]] std::byte* data() const { return payload_.data(); }
  [[nodiscard]] std::size_t size() const { return payload_.size(); }
  [[nodiscard]] std::byte* begin() const { return data(); }
  [[nodiscard]] std::byte* end() const { return data() + size(); }
  [[nodiscard]] std::span<std::byte> header() const { return header_; }

  /// Keeps the first `bytes` of the payload. Throws if there are fewer.
  void truncate(std::size_t bytes);

 private:
  friend detail::ProducerEnd;
  void give_back() noexcept;
  void swap(Loan& other) noexcept {
    owner_.swap(other.owner_);
    std::swap(ticket_, other.ticket_);
    std::swap(header_, other.header_);
    std::swap(payload_, other.payload_);
  }

  std::shared_ptr<detail::ProducerEnd> owner_;
  std::uint32_t ticket_ = 0;
  std::span<std::byte> header_;
  std::span<std::byte> payload_;
};

/// Where a message in a dead-letter queue came from, and why.
struct DeadLetter {
  enum class Reason : std::uint8_t {
    /// A consumer called `reject`.
    rejected,
    // It had `max_deliveries`, and this is how the last one ended.
    returned,
    timed_out,
    consumer_lost,
  };

  std::string queue;
  Reason reason = Reason::rejected;
  /// How often that queue delivered it.
  int attempts = 0;
};

/// Such as "timed_out".
TROUPE_API std::string_view name_of(DeadLetter::Reason reason);

/// A message that a consumer has received. Its bytes are read-only, and are gone after `ack` or `reject`.
/// One that is dropped with neither is delivered again.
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

  [[nodiscard]] const std::byte* data() const { return delivery_.payload.data(); }
  [[nodiscard]] std::size_t size() const { return delivery_.payload.size(); }
  [[nodiscard]] const std::byte* begin() const { return data(); }
  [[nodiscard]] const std::byte* end() const { return data() + size(); }
  [[nodiscard]] std::span<const std::byte> header() const { return delivery_.header; }

  [[nodiscard]] std::uint64_t transaction() const { return delivery_.transaction; }
  [[nodiscard]] std::uint32_t label() const { return delivery_.label; }
  /// From this queue, this time included.
  [[nodiscard]] int deliveries() const { return delivery_.deliveries; }
  /// An ordered merge had already passed its transaction.
  [[nodiscard]] bool late() const { return delivery_.late; }
  /// Such a message has no bytes, and needs no `ack`.
  [[nodiscard]] bool end_of_stream() const { return delivery_.end_of_stream; }
  /// Null unless it is a dead letter. Valid as long as the bytes are.
  [[nodiscard]] const DeadLetter* dead_letter() const { return delivery_.dead_letter; }

  /// Starts the queue's `ack_timeout` again, for all that this consumer holds, and makes it at least `time`.
  void extend(Seconds time = Seconds::zero());

  // Neither waits, and a second call does nothing.
  void ack();
  /// Sends it to the dead-letter queue.
  void reject();

 private:
  friend detail::ConsumerEnd;
  struct Delivery {
    std::span<const std::byte> header;
    std::span<const std::byte> payload;
    std::uint64_t transaction;
    std::uint32_t label;
    std::uint32_t handle;
    int deliveries;
    bool late;
    bool end_of_stream;
    bool batch_continues;
    bool incomplete;
    const DeadLetter* dead_letter;
    /// Which of its consumer's connections it came by, and its place in that connection's ring.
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
