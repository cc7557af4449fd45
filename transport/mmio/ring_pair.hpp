// The two rings between a pair of ranks. Each end writes only its own, and works on private copies of both.
#pragma once

#include <span>
#include <vector>

#include "transport/link.hpp"
#include "transport/mmio/region.hpp"

namespace troupe::mmio {

/// What one slot holds.
struct Packet {
  enum class Kind : std::uint32_t {
    stream,      // the next bytes of a channel
    setup_part,  // a SetupMessage that goes on in a later packet
    setup,
    hang_up,
  };

  Kind kind = Kind::stream;
  std::uint64_t channel = 0;
  std::span<const std::byte> body{};
};

class RingPair {
 public:
  // The doorbells, from the start of their writer's ring.
  static constexpr std::size_t sent_doorbell = 0;
  /// Counts slots of the opposite ring.
  static constexpr std::size_t released_doorbell = RingLayout::spacing;
  static constexpr std::size_t disconnect_doorbell = released_doorbell + sizeof(std::uint32_t);

  /// Resets this end's doorbells. The peer must have reset its own before anything else is called.
  RingPair(Region& region, int peer, std::uint64_t token);

  [[nodiscard]] bool has_room();
  /// Where to write the next packet's body.
  [[nodiscard]] std::span<std::byte> send_buffer() { return std::as_writable_bytes(std::span(send_buffer_)); }
  void send(Packet::Kind kind, std::uint64_t channel, std::size_t bytes);
  /// Ends a batch of sends.
  void ring_doorbell();

  /// How many packets have come. Both of these throw a protocol error at anything that the peer can't have
  /// written.
  [[nodiscard]] std::uint32_t arrivals() const;
  /// The next of those. Its body lasts until the next call.
  Packet receive();

  /// Tells the peer that this end no longer listens.
  void disconnect() { region_.store(out_ + disconnect_doorbell, 1); }
  [[nodiscard]] bool peer_disconnected() const { return region_.load(in_ + disconnect_doorbell) != 0; }

 private:
  Region& region_;
  RingLayout slots_;
  std::size_t out_;
  std::size_t in_;
  std::uint64_t token_;
  FlowControl flow_control_;
  // What the doorbells show, since they are never read back.
  std::uint32_t sent_rung_ = 0;
  std::uint32_t released_rung_ = 0;
  std::vector<std::uint64_t> send_buffer_;
  std::vector<std::uint64_t> arrived_;
};

}  // namespace troupe::mmio
