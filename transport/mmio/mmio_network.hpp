// The network of ranks that share nothing but a mapped region: no root, and no sockets.
#pragma once

#include "transport/join.hpp"

namespace troupe::mmio {

/// Meets the other ranks in the region at `settings.mmio_path`. It blocks, and needs no loop.
std::unique_ptr<Network> join_in_region(asio::io_context& io, const JoinRequest& join_request,
                                        const Settings& settings);

}  // namespace troupe::mmio
