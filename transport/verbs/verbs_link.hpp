#pragma once

#include "transport/link.hpp"
#include "transport/sockets/socket_link.hpp"
#include "transport/verbs/queue_pair.hpp"

namespace troupe::verbs {

/// Frames, credits and copies go by the connected queue pair. Notices go by a link with no slots, whose
/// end tells of death.
std::shared_ptr<Link> make_link(asio::io_context& io, std::shared_ptr<SocketLink> notices,
                                std::unique_ptr<QueuePair> pair);

}  // namespace troupe::verbs
