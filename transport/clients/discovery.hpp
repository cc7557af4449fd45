// How a gateway's name leads to its socket. A gateway listens on the abstract address of its name. Any user
// can take that address first, so the gateway then listens on a fallback address: the same with a slash and
// a random suffix, which nobody can take in advance and which clients find in the kernel's list of sockets.
#pragma once

#include <string>
#include <vector>

#include "platform/os/system.hpp"

namespace troupe::gateway {

/// A new fallback address for the name.
std::string make_fallback_address(const std::string& name);

/// The name's fallback addresses that somebody listens on.
std::vector<std::string> fallback_addresses(const std::string& name);

/// Whether a process of this user listens on the abstract address.
bool own_user_listens_on(const std::string& address);

/// Connects to a trusted gateway by name or by path, and prefers this user's own. Sends nothing. Throws
/// access_denied if only untrusted gateways answer, and peer_lost if none does.
FileDescriptor connect_to_gateway(const std::string& name);

}  // namespace troupe::gateway
