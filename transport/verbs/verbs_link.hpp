// The link over RDMA. Frames, credits and copies between windows go through a queue pair. Notices go over the
// TCP connection on which the link was set up, and the end of that connection reports the peer's death.
#pragma once

#include "transport/link.hpp"
#include "transport/sockets/socket_link.hpp"
#include "transport/verbs/queue_pair.hpp"

namespace troupe::verbs {

/// `pair` must be connected, and `notices` must have no slots. If the queue pair has no slots either, there
/// is nothing for it to carry, and `notices` itself is returned.
std::shared_ptr<Link> make_link(asio::io_context& io, std::shared_ptr<SocketLink> notices,
                                std::unique_ptr<QueuePair> pair);

}  // namespace troupe::verbs
