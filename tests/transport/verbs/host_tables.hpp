// Tables of RDMA ports like those of real hosts, for testing the choice of ports without hardware.
#pragma once

#include <string>
#include <vector>

#include "messages/rdma.hpp"

namespace troupe::test {

using Host = std::vector<RdmaPort>;
using Names = std::vector<std::string>;

/// Takes "192.0.2.1/24" or "fe80::1/64". Without a slash, the prefix is unknown.
RdmaAddress entry(int index, const std::string& text, GidKind kind = GidKind::roce_v2);

/// Port `nic` of host number `host`, in a subnet with the default prefix and its manager at LID 1.
RdmaPort ib_port(int host, int nic, int gigabits = 400, int numa_node = -1);

/// Each address appears twice, once for each RoCE version, as on a Mellanox port.
RdmaPort roce_port(int host, int nic, int gigabits, const Names& ips, int numa_node = -1);

/// Two sockets with four NICs each. The rails are not joined, but nothing in the tables shows that.
Host eight_rails(int host);

/// Two NICs for compute, two for storage, one for management, one that is down and one with no IP address.
Host several_fabrics(int host);

}  // namespace troupe::test
