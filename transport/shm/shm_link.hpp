// The link (a connection, see transport/link.hpp) between two processes on one host. Frames, which carry the
// data, go through ring buffers in memory that both have mapped (see ring.hpp). Notices, which are small
// control messages, go over the channel of the processes' Unix socket on which the link was set up.
#pragma once

#include "platform/os/memory.hpp"
#include "transport/connection/connection_link.hpp"
#include "transport/shm/local_peers.hpp"

namespace troupe::shm {

/// Whether this end asked for the link (`dialler`) or accepted it. That decides which of the two
/// rings this end writes.
enum class Side : std::uint8_t { dialler, listener };

/// `geometry` gives the number and size of each ring's slots, as this end sees them. `memory` comes from
/// `map_rings`, and is null if there are no slots, in which case the link carries notices only. `peer` is
/// used to wake the other process and to notice its death.
std::shared_ptr<Link> make_link(std::shared_ptr<ConnectionLink> notices, Mapping memory, Geometry geometry,
                                Side side, std::shared_ptr<LocalPeer> peer);

}  // namespace troupe::shm
