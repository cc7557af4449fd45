// Frames, credits and notices as one stream of bytes each way. A subclass carries the bytes.
#pragma once

#include <deque>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "messages/setup.hpp"
#include "platform/os/memory.hpp"
#include "transport/link.hpp"

namespace troupe {

/// Each frame is its header and then its payload. Credits guarantee the receiver a slot for every frame, so
/// it always reads, and a notice is never stuck behind data for longer than the wire takes.
class StreamLink : public Link, public PayloadBorrower {
 public:
  Outbox outbox() override;
  void put(const FrameHeader& header) override;
  void release() override { flow_control_.release(); }
  void notify(const Notice& notice) override;
  void flush() override;
  void arm() override;
  void lend(std::uint64_t frame, std::span<const std::byte> payload) override;
  void reclaim() override;

  [[nodiscard]] StreamPosition position() const { return {flow_control_.next_sequence_in(), notices_heard_}; }

 protected:
  /// A frame lies in its outbox slot, where it stays until its credit is back; or its payload is on loan, and
  /// a piece of its own. Anything else is `owned`.
  struct Outgoing {
    [[nodiscard]] std::span<const std::byte> whole() const {
      return frame.empty() ? std::as_bytes(std::span(owned)) : frame;
    }

    std::span<const std::byte> frame;
    std::string owned;
    /// Travels with the first byte.
    std::shared_ptr<const FileDescriptor> file{};
    /// For a payload on loan, its slot.
    const std::byte* home = nullptr;
  };

  /// A payload above this size is written at once: it gains nothing from a batch, and is still in the cache.
  static constexpr std::size_t batch_bytes = 8192;

  explicit StreamLink(Geometry geometry);

  /// Carries as much of `outgoing_` as it can without waiting, and calls `on_written`.
  virtual void write() = 0;
  void on_written(std::size_t bytes);

  /// Where the next incoming bytes belong: the rest of a header or of a body.
  [[nodiscard]] std::span<std::byte> read_target() const { return read_target_; }
  [[nodiscard]] bool in_body() const { return in_body_; }
  /// That many of `read_target` were filled in. Both of these throw at a malformed frame.
  void on_received(std::size_t bytes);
  void consume(std::span<const std::byte> bytes);

  [[nodiscard]] bool has_slots() const { return slots_ != nullptr; }

  /// Tells the peer that the end which follows is meant.
  void announce_end();
  [[nodiscard]] bool peer_announced_end() const { return peer_announced_end_; }

  /// For a new connection: forgets what was half read, and queues all that the peer lacks. It needs
  /// `retains_notices_`, and throws at a position that the peer cannot have.
  void rewind(StreamPosition peer);

  bool retains_notices_ = false;
  LinkObserver* observer_ = nullptr;
  std::vector<Outgoing> outgoing_;
  std::size_t written_ = 0;  // of the first of `outgoing_`

 private:
  struct KeptNotice {
    std::uint64_t frames_before;
    std::string body;
  };

  struct Loan {
    std::uint64_t frame = 0;
    std::span<const std::byte> payload;
  };

  [[nodiscard]] std::byte* slot(std::size_t index) const;
  [[nodiscard]] bool takes_no_slot() const;
  void queue_control(FrameKind kind, const std::string& body);
  void queue_frame(std::uint64_t number);
  void forget_notices(std::uint32_t heard_by_peer);
  void return_credit(std::uint32_t least);
  void begin_body();
  void await_header();
  void finish_body();
  void finish_control();

  Mapping slots_;  // the outbox, then the inbox
  std::size_t inbox_slot_ = 0;
  /// One for each slot of the outbox.
  std::vector<Loan> loans_;
  std::uint32_t credit_told_ = 0;
  // A frame waits in its slot for its credit, so only notices need keeping until the peer has had them.
  std::deque<KeptNotice> kept_;
  std::uint32_t notices_forgotten_ = 0;
  std::uint32_t notices_heard_ = 0;
  std::uint32_t notices_told_ = 0;
  bool announced_end_ = false;
  bool peer_announced_end_ = false;
  FrameHeader header_;
  std::string notice_;
  bool in_body_ = false;
  std::span<std::byte> read_target_;
};

}  // namespace troupe
