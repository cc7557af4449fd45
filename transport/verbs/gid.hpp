// Classifies and prints GIDs. A GID is one of an RDMA port's addresses. Over Ethernet (RoCE) it holds an IP
// address, and on InfiniBand a subnet's prefix followed by the port's serial number.
#pragma once

#include <string>
#include <string_view>

#include "messages/rdma.hpp"

namespace troupe::verbs {

/// How many of an InfiniBand GID's bits name its subnet.
inline constexpr int infiniband_prefix = 64;
/// How many of a GID's bits come before an IPv4 address that it holds.
inline constexpr int ipv4_prefix = 96;

/// How likely an address, or a pair of addresses, is to reach another host. The best comes first.
enum class Reach : std::uint8_t {
  routable,     // InfiniBand, or RoCE v2 with an address that someone assigned
  link_local,   // RoCE v2 with the address that every Ethernet port has, even one that is not meant for use
  roce_v1,      // crosses no router
  last_resort,  // two InfiniBand ports that seem to be in different subnets
};

bool is_ipv4(const Gid& gid);
/// True of fe80::/10 and 169.254.0.0/16.
bool is_link_local(const Gid& gid);
Reach reach_of(const RdmaAddress& address);

/// How many leading bits the two have in common, from 0 to 128.
int common_bits(const Gid& left, const Gid& right);

/// Such as "192.0.2.1" or "fe80::1".
std::string describe(const Gid& gid);
/// Such as "RoCE v2".
std::string_view name_of(GidKind kind);

}  // namespace troupe::verbs
