// A rank's side of the rendezvous at a root (see root.hpp). On rank 0 it also runs the root.
#pragma once

#include "transport/join.hpp"

namespace troupe {

/// Implements `join_job` for the transports that are set up over sockets. It blocks until every rank has
/// joined.
std::unique_ptr<Network> join_at_root(asio::io_context& io, const JoinRequest& join_request,
                                      const Settings& settings);

}  // namespace troupe
