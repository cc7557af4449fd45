// The network of the MMIO transport, for ranks that share nothing but a memory-mapped region, such as a PCI
// device's memory. They have no sockets in common, so they find each other in the region itself, and not at a
// rendezvous server. The transport's entry in the registry (mmio_transport.cpp) points to these functions.
#pragma once

#include <string>

#include "transport/join.hpp"

namespace troupe::mmio {

/// The value of TROUPE_MMIO_PATH, which names the device or file to map. Empty if it is not set.
std::string region_path(const Settings& settings);

/// Blocks until every rank of the job has appeared in the region, and returns the network that links them.
/// `io` need not be running meanwhile.
std::unique_ptr<Network> join_in_region(asio::io_context& io, const JoinRequest& join_request,
                                        const Settings& settings);

}  // namespace troupe::mmio
