// The framing for links (connections between two ranks or gateways) that run over an ordered stream of bytes.
// MmioLink builds on it.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "platform/os/memory.hpp"
#include "transport/link.hpp"

namespace troupe {

/// Turns a link's frames (data), credits (flow control) and notices (control messages) into one stream of
/// bytes, and parses the stream from the peer. A subclass moves the bytes: it implements `write`, and passes
/// what arrives to `consume` .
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
    /// A credit or a notice, with its header.
    std::string owned;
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

  /// Parses bytes that have arrived. Throws if the stream is malformed.
  void consume(std::span<const std::byte> bytes);

  /// Null until the subclass's `start` sets it.
  LinkObserver* observer_ = nullptr;
  std::vector<Outgoing> outgoing_;
  std::size_t written_ = 0;  // how many bytes of the first piece of `outgoing_` have been written

 private:
  /// A payload that is sent from the caller's memory instead of from its slot.
  struct Loan {
    std::uint64_t frame = 0;
    std::span<const std::byte> payload;
  };

  [[nodiscard]] std::byte* slot(std::size_t index) const;
  /// Whether `header_` is that of a credit or a notice.
  [[nodiscard]] bool takes_no_slot() const;
  void queue_control(FrameKind kind, const std::string& body);
  /// Queues a frame that is already in its slot. Frames are numbered from 0.
  void queue_frame(std::uint64_t number);
  /// Tells the peer of released slots, if at least `min_owed` have not been reported yet.
  void return_credit(std::uint32_t min_owed);
  void on_received(std::size_t bytes);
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
  /// The header that is being read, or whose body is being read.
  FrameHeader header_;
  /// The body of the incoming notice.
  std::string notice_;
  bool in_body_ = false;
  std::span<std::byte> read_target_;
};

}  // namespace troupe
