// The framing for links (connections between two ranks or gateways) that run over an ordered stream of bytes.
// SocketLink and MmioLink build on it.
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

/// Turns a link's frames (data), credits (flow control) and notices (control messages) into one stream of
/// bytes, and parses the stream from the peer. A subclass moves the bytes: it implements `write`, and passes
/// what arrives to `consume` or `on_received`.
///
/// Everything on the stream is a FrameHeader followed by a body. A frame occupies a slot (a fixed buffer) at
/// each end, and the sender needs a credit, which is the promise of a free slot at the receiver. So the
/// receiver never has to stop reading, and a notice is never stuck behind data that nobody wants yet.
class StreamLink : public Link, public PayloadBorrower {
 public:
  Outbox outbox() override;
  void put(const FrameHeader& header) override;
  /// The credit goes back with the next outgoing header, or by itself at a `flush` or `arm`.
  void release() override { flow_control_.release(); }
  void notify(const Notice& notice) override;
  /// Writes the queued output. If half the incoming slots are released but unreported, it adds their credit.
  void flush() override;
  /// Called before the event loop sleeps. Sends all credit that is owed, so that the peer cannot stall.
  void arm() override;
  void lend(std::uint64_t frame, std::span<const std::byte> payload) override;
  void reclaim() override;

  /// How many frames and notices have arrived whole. After a reconnection, the peer resends from this
  /// position.
  [[nodiscard]] StreamPosition position() const {
    return {flow_control_.next_sequence_in(), notices_received_};
  }

 protected:
  /// A piece of the stream that is waiting to be written. Its bytes are in `frame` or, if that is empty, in
  /// `owned`.
  struct Outgoing {
    [[nodiscard]] std::span<const std::byte> whole() const {
      return frame.empty() ? std::as_bytes(std::span(owned)) : frame;
    }

    /// A frame in its outgoing slot, or a payload that is sent from the caller's memory. The caller offers
    /// such memory with `lend`, and takes it back with `reclaim`.
    std::span<const std::byte> frame;
    /// A credit, a notice or the end marker, with its header.
    std::string owned;
    /// A file descriptor to pass to the peer with the first byte. Only a Unix socket can carry one.
    std::shared_ptr<const FileDescriptor> file{};
    /// For a borrowed payload, the slot that `reclaim` copies it to.
    const std::byte* own_slot = nullptr;
  };

  /// A payload above this size is written at once, without waiting for `flush`. It would gain nothing from
  /// batching, and it is still in the cache.
  static constexpr std::size_t batch_bytes = 8192;

  explicit StreamLink(Geometry geometry);

  /// Writes as much of `outgoing_` as possible without blocking, and reports the amount to `on_written`.
  virtual void write() = 0;
  /// Removes that many bytes from the front of `outgoing_`.
  void on_written(std::size_t bytes);

  /// Where the next incoming bytes belong: the rest of the current header or body. A subclass may read
  /// straight into it, to save a copy.
  [[nodiscard]] std::span<std::byte> read_target() const { return read_target_; }
  [[nodiscard]] bool in_body() const { return in_body_; }
  /// Reports that the subclass has stored `bytes` bytes in `read_target`. Throws if the stream is malformed.
  void on_received(std::size_t bytes);
  /// Parses bytes that the subclass has read into a buffer of its own. Throws if the stream is malformed.
  void consume(std::span<const std::byte> bytes);

  /// False for a link that carries only notices.
  [[nodiscard]] bool has_slots() const { return slots_ != nullptr; }

  /// Queues an end marker, which tells the peer that the connection is about to be closed on purpose.
  void announce_end();
  [[nodiscard]] bool peer_announced_end() const { return peer_announced_end_; }

  /// Prepares for a new connection: discards any partly read frame, and queues again everything that the peer
  /// has not received. Requires `retains_notices_`. Throws if the peer's position is impossible.
  void rewind(StreamPosition peer);

  /// Whether to keep each notice until the peer acknowledges it, so that `rewind` can send it again.
  bool retains_notices_ = false;
  /// Null until the subclass's `start` sets it.
  LinkObserver* observer_ = nullptr;
  std::vector<Outgoing> outgoing_;
  std::size_t written_ = 0;  // how many bytes of the first piece of `outgoing_` have been written

 private:
  struct RetainedNotice {
    /// How many frames were sent before the notice, which fixes its place in the stream.
    std::uint64_t frames_before;
    std::string body;
  };

  /// A payload that is sent from the caller's memory instead of from its slot.
  struct Loan {
    std::uint64_t frame = 0;
    std::span<const std::byte> payload;
  };

  [[nodiscard]] std::byte* slot(std::size_t index) const;
  /// Whether `header_` is that of a credit, a notice or the end marker.
  [[nodiscard]] bool takes_no_slot() const;
  void queue_control(FrameKind kind, const std::string& body);
  /// Queues a frame that is already in its slot. Frames are numbered from 0.
  void queue_frame(std::uint64_t number);
  /// Drops the retained notices that the peer has received. The argument is the peer's total.
  void forget_notices(std::uint32_t received_by_peer);
  /// Tells the peer of released slots, if at least `min_owed` have not been reported yet.
  void return_credit(std::uint32_t min_owed);
  void begin_body();
  void await_header();
  void finish_body();
  void finish_control();

  /// The buffers for frames: first those to send (the outbox), then those received (the inbox).
  Mapping slots_;
  /// The inbox slot for the next incoming frame.
  std::size_t inbox_slot_ = 0;
  /// One entry for each slot of the outbox.
  std::vector<Loan> loans_;
  /// The count of released slots that was last reported to the peer.
  std::uint32_t credit_reported_ = 0;
  // The notices that the peer has not acknowledged yet. Frames need no such copy, because a frame stays in
  // its slot until its credit comes back.
  std::deque<RetainedNotice> retained_notices_;
  std::uint32_t notices_acknowledged_ = 0;
  std::uint32_t notices_received_ = 0;
  /// The count of received notices that was last reported to the peer.
  std::uint32_t notices_reported_ = 0;
  bool announced_end_ = false;
  bool peer_announced_end_ = false;
  /// The header that is being read, or whose body is being read.
  FrameHeader header_;
  /// The body of the incoming notice.
  std::string notice_;
  bool in_body_ = false;
  std::span<std::byte> read_target_;
};

}  // namespace troupe
