// Connects a new queue pair, and tests it before it is given any data. Queue pairs connect without an error
// even if their ports cannot reach each other, and a switch may drop packets that are within the MTU of both
// ports.
#pragma once

#include "transport/sockets/socket.hpp"
#include "transport/verbs/port_choice.hpp"
#include "transport/verbs/queue_pair.hpp"

namespace troupe::verbs {

/// Runs `QueuePair::connect` on a thread of its own, so that the loop's other work goes on while that blocks.
Async<> connect_off_loop(asio::io_context& io, std::shared_ptr<QueuePair> pair, const PortPair& ports,
                         const QueuePairInfo& peer_info, const VerbsSettings& settings);

/// Writes and reads packets of each size up to `mtu`, which needs nothing of the peer's process. Returns the
/// largest size that passes both ways. The queue pair is usable only if that is `mtu`. Throws if none passes.
/// A packet counts as lost after `timeout`.
Async<int> find_path_mtu(asio::io_context& io, std::shared_ptr<QueuePair> pair, RemoteAddress peer_buffer,
                         int mtu, Seconds timeout);

}  // namespace troupe::verbs
