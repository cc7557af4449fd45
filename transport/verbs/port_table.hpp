// Reads the ports of an RDMA device into the plain tables from which port_choice.hpp chooses.
#pragma once

#include <infiniband/verbs.h>

#include <vector>

#include "messages/rdma.hpp"

namespace troupe::verbs {

/// Every port of an open device, active or not. Throws if the device cannot be queried.
std::vector<RdmaPort> read_ports(ibv_context* context);

/// The ports of all the host's devices. A device that cannot be queried is left out with a warning, since the
/// others can still be used. Throws if the host has devices but none can be opened.
std::vector<RdmaPort> read_host_ports();

/// The speed in Mbit/s for the codes `active_width` and `active_speed` of `ibv_query_port`, or 0 if either
/// code is unknown.
int port_megabits(unsigned width, unsigned speed);

}  // namespace troupe::verbs
