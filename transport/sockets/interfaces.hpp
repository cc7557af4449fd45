// Looks up this host's own IP addresses, so that a rank can tell its peers where to reach it. Addresses are
// numeric text, such as "192.0.2.1".
#pragma once

#include <string>
#include <vector>

#include "messages/setup.hpp"
#include "platform/settings/settings.hpp"

namespace troupe {

/// The addresses of all interfaces that are up, except loopback and link-local addresses.
std::vector<std::string> external_addresses();

/// Whether `host`, which is an address or a name, resolves to an address of this host.
bool names_this_host(const std::string& host);

/// Returns `address`, followed by the first address of the other IP family (IPv4 or IPv6) on the same
/// interface, if there is one. The second address serves peers that have only that family.
std::vector<std::string> with_other_family(const std::string& address);

/// The addresses of the interfaces that are up, have a carrier, and are allowed by TROUPE_INTERFACES, in the
/// kernel's order. Loopback addresses are left out. So are link-local ones, unless the setting names an
/// interface with an IPv4 one and allows no other. Throws if the setting allows none.
std::vector<InterfaceInfo> usable_interfaces(const Settings& settings);

/// Fills in `address.interfaces` with a bounded choice of the usable interfaces. If TROUPE_INTERFACES is set,
/// it also replaces `address.ips`, unless they are on an allowed interface already. It does nothing to a
/// loopback address, since such a job stays on its host. Throws if the setting allows no interface.
void describe_interfaces(PeerAddress& address, const Settings& settings);

/// The name of the interface that has the address `ip`, whether up or down, or empty if there is none.
std::string interface_with_address(const std::string& ip);

/// Whether an interface of that name exists, is up and has a carrier.
bool is_interface_up(const std::string& name);

}  // namespace troupe
