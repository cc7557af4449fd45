// Looks up this host's own IP addresses, so that a rank can tell its peers where to reach it. Addresses are
// numeric text, such as "192.0.2.1".
#pragma once

#include <string>
#include <vector>

namespace troupe {

/// The addresses of all interfaces that are up, except loopback and link-local addresses.
std::vector<std::string> external_addresses();

/// Whether `host`, which is an address or a name, resolves to an address of this host.
bool names_this_host(const std::string& host);

/// Returns `address`, followed by the first address of the other IP family (IPv4 or IPv6) on the same
/// interface, if there is one. The second address serves peers that have only that family.
std::vector<std::string> with_other_family(const std::string& address);

}  // namespace troupe
