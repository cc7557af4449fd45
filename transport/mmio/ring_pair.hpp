// The two ring buffers, one in each direction, between two ranks in an MMIO region (mapped memory that they
// share). A Multiplexer sends all the links (logical connections) between the two ranks through them, as
// packets.
#pragma once

#include <span>
#include <vector>

#include "transport/link.hpp"
#include "transport/mmio/region.hpp"

namespace troupe::mmio {

/// The contents of one slot of a ring. `channel` is the number of the link that the packet belongs to.
struct Packet {
  enum class Kind : std::uint32_t {
    stream,      // The next bytes of a link's stream.
    setup_part,  // Part of a SetupMessage that continues in a later packet.
    setup,       // A whole SetupMessage, or its last part.
    hang_up,     // The sender has closed the link.
  };

  Kind kind = Kind::stream;
  std::uint64_t channel = 0;
  std::span<const std::byte> body{};
};

/// One rank's end of the two rings. It writes only the outgoing ring, and reads only the incoming one.
/// Packets are built and checked in private memory, so the peer cannot change one after it has been checked.
class RingPair {
 public:
  // The offsets of the doorbells from the start of a ring. A doorbell is a word that the ring's writer sets
  // and the peer polls.
  /// How many packets the writer has sent.
  static constexpr std::size_t sent_doorbell = 0;
  /// How many packets of the opposite ring this ring's writer has read. The acknowledgement is here because a
  /// rank never writes to its incoming ring.
  static constexpr std::size_t released_doorbell = RingLayout::spacing;
  /// Nonzero once the writer has stopped using both rings.
  static constexpr std::size_t disconnect_doorbell = released_doorbell + sizeof(std::uint32_t);

  /// Resets this end's doorbells. Call nothing else until the peer has reset its own. `token` identifies the
  /// job, and seeds each packet's checksum, so that a packet of another job is rejected. `region` must
  /// outlive this object.
  RingPair(Region& region, int peer, std::uint64_t token);

  /// Whether the outgoing ring has a free slot.
  [[nodiscard]] bool has_room();
  /// The private buffer in which to build the body of the next packet.
  [[nodiscard]] std::span<std::byte> send_buffer() { return std::as_writable_bytes(std::span(send_buffer_)); }
  /// Copies the first `bytes` of `send_buffer` into the next slot. Call it only if `has_room`.
  void send(Packet::Kind kind, std::uint64_t channel, std::size_t bytes);
  /// Announces the packets sent so far to the peer. Call it at the end of each batch.
  void ring_doorbell();

  /// How many packets are waiting. Throws a protocol error if the peer's count is impossible.
  [[nodiscard]] std::uint32_t arrivals() const;
  /// Returns the next waiting packet, whose body stays valid until the next call. Throws a protocol error if
  /// the packet's sequence number, length or checksum is wrong.
  Packet receive();

  /// Tells the peer that this end has stopped using the rings.
  void disconnect() { region_.store(out_ + disconnect_doorbell, 1); }
  [[nodiscard]] bool peer_disconnected() const { return region_.load(in_ + disconnect_doorbell) != 0; }

 private:
  Region& region_;
  RingLayout slots_;
  /// The offsets in the region of the outgoing and the incoming ring.
  std::size_t out_;
  std::size_t in_;
  std::uint64_t token_;
  FlowControl flow_control_;
  // The values last stored in the doorbells, kept here because Region forbids a rank to read its own
  // doorbells.
  std::uint32_t sent_announced_ = 0;
  std::uint32_t released_announced_ = 0;
  std::vector<std::uint64_t> send_buffer_;
  /// The private copy of the body that `receive` last returned.
  std::vector<std::uint64_t> arrived_;
};

}  // namespace troupe::mmio
