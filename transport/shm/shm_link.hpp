#pragma once

#include "platform/os/memory.hpp"
#include "transport/shm/local_peers.hpp"

namespace troupe::shm {

enum class Side : std::uint8_t { dialler, listener };

/// Frames go through rings in `memory`, which is null at depth 0, and notices over the socket.
std::shared_ptr<Link> make_link(Socket socket, Mapping memory, Geometry geometry, Side side,
                                std::shared_ptr<LocalPeer> peer);

}  // namespace troupe::shm
