// A link (a connection, see transport/link.hpp) between two ranks over an MMIO region, which is device memory
// or a file that both have mapped. The base class turns the link's traffic into a stream of bytes, and this
// class passes that stream to and from the region. Only the event loop's thread uses it.
#pragma once

#include <optional>

#include "transport/stream_link.hpp"

namespace troupe::mmio {

class Multiplexer;

/// One of the links to a peer. All those links share one pair of ring buffers in the region through a
/// Multiplexer, which tells them apart by their `channel` numbers. Data is copied between the rings and the
/// link's own buffers in ordinary memory, so a reduction never computes on slow device memory.
class MmioLink final : public StreamLink, public std::enable_shared_from_this<MmioLink> {
 public:
  MmioLink(Multiplexer& multiplexer, std::uint64_t channel, Geometry geometry);
  ~MmioLink() override;

  [[nodiscard]] std::string_view transport() const override { return "mmio"; }
  [[nodiscard]] PollMode poll_mode() const override {
    return flow_control_.geometry().has_slots() ? PollMode::memory : PollMode::nothing;
  }

  void start(LinkObserver& observer) override;
  void poll() override;
  void arm() override;
  void close(Seconds linger) override;

  // Only the Multiplexer calls the remaining public functions.

  [[nodiscard]] bool has_output() const { return !outgoing_.empty(); }
  /// Whether `close` has been called.
  [[nodiscard]] bool closing() const { return linger_until_.has_value(); }
  /// Moves the next outgoing bytes into `room`, and returns how many it moved.
  std::size_t fill(std::span<std::byte> room);
  /// Takes the next bytes from the peer. They are held back if the link has not started.
  void receive(std::span<const std::byte> bytes);
  /// Reports that nothing more will arrive. The observer gets `on_end` after all the data that did arrive.
  void end(const Error& cause);
  /// Delivers what arrived before `start`, and ends the link if `close` has waited its `linger` time for the
  /// peer to confirm.
  void deliver_pending();
  /// Called when the multiplexer is destroyed before the link.
  void detach() { multiplexer_ = nullptr; }

 private:
  void write() override;
  /// Parses the bytes, which calls the observer. Malformed input ends the link.
  void deliver(std::span<const std::byte> bytes);
  /// Leaves the multiplexer and calls the observer's `on_end`, unless that has been done.
  void finish(const Error& cause);

  /// Null once the link has ended.
  Multiplexer* multiplexer_;
  std::uint64_t channel_;
  /// The peer may send, or hang up, before `start` has given this end an observer. These two members hold
  /// that input.
  std::vector<std::byte> early_;
  std::optional<Error> early_end_;
  /// Set by `close`: when to stop waiting for the peer.
  std::optional<std::chrono::steady_clock::time_point> linger_until_;
};

}  // namespace troupe::mmio
