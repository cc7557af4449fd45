// A rank's side of joining a job. The rank connects to the "root", the job's rendezvous server (see
// root.hpp), says where it listens, and gets the addresses of all other ranks. Rank 0 also runs the root,
// unless the request has an invitation's key, which means that the root is already running.
#pragma once

#include "transport/join.hpp"

namespace troupe {

/// Implements `join_job` (transport/join.hpp) for the transports that are set up over sockets. It blocks
/// until every rank has joined, and throws if the join fails or times out. `io` need not be running yet; the
/// returned network does its work there. It is null if the job shares an earlier one's network.
std::unique_ptr<Network> join_at_root(asio::io_context& io, const JoinRequest& join_request,
                                      const Settings& settings);

}  // namespace troupe
