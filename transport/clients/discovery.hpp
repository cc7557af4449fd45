// How a client finds the socket of a gateway (Troupe's message broker) on its host, given the gateway's name.
//
// A gateway normally listens on an abstract Unix address that is made from its name. Such addresses have no
// file permissions, so any user can bind that one first. In that case the gateway listens on a fallback
// address, which is the normal address followed by a slash and a random suffix. Nobody can guess the suffix
// to bind it in advance, and clients find the address in the kernel's list of sockets.
#pragma once

#include <string>
#include <vector>

#include "platform/os/system.hpp"

namespace troupe::gateway {

/// Returns a fallback address for `name`, with a new random suffix.
std::string make_fallback_address(const std::string& name);

/// Returns the fallback addresses of `name` on which some process is listening.
std::vector<std::string> fallback_addresses(const std::string& name);

/// Whether a process of this user listens on the abstract address. A starting gateway uses this to detect a
/// duplicate of itself.
bool own_user_listens_on(const std::string& address);

/// Connects to a gateway by name or by socket path, and sends nothing. Only a gateway whose user is trusted
/// (see trust.hpp) is accepted, and this user's own is preferred. Throws access_denied if only untrusted
/// gateways answer, and peer_lost if none does.
FileDescriptor connect_to_gateway(const std::string& name);

}  // namespace troupe::gateway
