#pragma once

#include "transport/join.hpp"

namespace troupe {

/// `join_job` for ranks that have sockets in common.
std::unique_ptr<Network> join_at_root(asio::io_context& io, const JoinRequest& join_request,
                                      const Settings& settings);

}  // namespace troupe
