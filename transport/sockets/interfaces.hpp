// This host's own addresses, as text.
#pragma once

#include <string>
#include <vector>

namespace troupe {

/// Those of interfaces that are up, without loopback and link-local ones.
std::vector<std::string> external_addresses();

/// Whether `host`, an address or a name, has an address of this host.
bool names_this_host(const std::string& host);

/// `address`, then its interface's first address of the other family, for peers that have only that one.
std::vector<std::string> with_other_family(const std::string& address);

}  // namespace troupe
