// The link between two processes on one host. Frames go through rings in memory that both have mapped (see
// ring.hpp), and notices go over the Unix socket on which the link was set up.
#pragma once

#include "platform/os/memory.hpp"
#include "transport/shm/local_peers.hpp"

namespace troupe::shm {

/// Which end of the set-up connection this is. It decides which of the two rings this end writes.
enum class Side : std::uint8_t { dialler, listener };

/// `memory` comes from `map_rings`, and is null if the geometry has no slots. `peer` is used to wake the
/// other process and to notice its death.
std::shared_ptr<Link> make_link(Socket socket, Mapping memory, Geometry geometry, Side side,
                                std::shared_ptr<LocalPeer> peer);

}  // namespace troupe::shm
