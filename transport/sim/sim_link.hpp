// The simulator's implementation of Link, which sends frames, credits and notices as packets over a simulated
// Pipe.
#pragma once

#include "transport/link.hpp"
#include "transport/sim/pipe.hpp"

namespace troupe::sim {

/// Which real transport a simulated link imitates.
enum class Medium : std::uint8_t {
  /// Shared memory: credit is returned at every flush, and a peer maps a window to access it directly.
  memory,
  /// TCP: credit is sent on its own only when half the slots are owed, or after a delay. Peers cannot map
  /// windows.
  socket,
};

/// Creates a link on one end of a connection. The caller creates the peer's link on the other end.
std::shared_ptr<Link> make_link(std::shared_ptr<Pipe> pipe, Geometry geometry, Medium medium);

}  // namespace troupe::sim
