// The simulator's implementation of Link (transport/link.hpp), the connection between two ranks or gateways.
// It sends everything as packets over a Pipe, a simulated connection. Data travels in frames, each of which
// occupies one of the link's slots (buffers) until the receiver has read it and returned a credit for it.
#pragma once

#include "transport/link.hpp"
#include "transport/sim/pipe.hpp"

namespace troupe::sim {

/// Which real transport a simulated link imitates.
enum class Medium : std::uint8_t {
  /// Shared memory: credit is returned at every flush, and a peer can map a window (memory that a rank has
  /// allocated for direct access).
  memory,
  /// A device with fixed slots: credit usually travels in a frame that goes the other way. It gets a packet
  /// of its own only when half the slots are waiting to be reported, or after a delay. Peers cannot map
  /// windows.
  device,
  /// TCP: like `device`, but a slot is freed as soon as its frame has left, while the peer has fewer than
  /// `socket_window` frames to release. Large payloads can be sent from, and received into, the owner's
  /// memory.
  socket,
  /// No imitation, but the library's own RDMA link on simulated queue pairs. An RdmaHost (rdma_host.hpp)
  /// makes
  /// such links, and `make_link` does not.
  rdma,
};

inline constexpr std::uint32_t socket_window = 6;

/// Creates a link on one end of a connection. The caller creates the peer's link on the other end. `geometry`
/// gives the number and size of the slots, as this end sees them.
std::shared_ptr<Link> make_link(std::shared_ptr<Pipe> pipe, Geometry geometry, Medium medium);

}  // namespace troupe::sim
