// The link (a connection between two ranks or gateways, see transport/link.hpp) over RDMA. Its data, its flow
// control and direct copies to or from the peer's memory go through a queue pair. Its notices (small control
// messages) go over the TCP connection on which the link was set up, and the end of that connection reports
// the peer's death.
#pragma once

#include "transport/connection/connection_link.hpp"
#include "transport/link.hpp"
#include "transport/verbs/queue_pair.hpp"

namespace troupe::verbs {

/// `pair` must be connected. `notices` is the link over the TCP connection, and must have been made with no
/// slots (buffers for data). If `pair` has no slots either, the link will never carry data, so `notices`
/// itself is returned.
std::shared_ptr<Link> make_link(asio::io_context& io, std::shared_ptr<ConnectionLink> notices,
                                std::unique_ptr<QueuePair> pair);

}  // namespace troupe::verbs
