#pragma once

#include "transport/link.hpp"
#include "transport/sockets/socket.hpp"
#include "transport/verbs/queue_pair.hpp"

namespace troupe::verbs {

/// Frames, credits and copies go by the connected queue pair. Notices go by the socket, whose end tells of
/// death.
std::shared_ptr<Link> make_link(Socket socket, std::unique_ptr<QueuePair> pair);

}  // namespace troupe::verbs
