// Looks up the transports that are built into the library, which registry.def lists.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "transport/transport.hpp"

namespace troupe {

using TransportList = std::span<const Transport* const>;

/// Every transport, in the registry's order.
TransportList registered_transports();

/// The transports that have these names, in the order of the names. Unknown names are skipped.
std::vector<const Transport*> transports_named(std::span<const std::string> names);

/// Whether the settings allow a transport that is set up over this kind of socket.
bool allows_socket(const Settings& settings, SocketKind kind);

/// The transport that the settings choose, if it is a standalone one (see StandaloneSetup); otherwise null.
const Transport* standalone_transport(const Settings& settings);

/// The costs by which to plan a job whose ranks all allow these transports, in this order of preference.
/// The first transport decides whether the ranks of a host share memory. The first that does not share
/// memory gives the costs of all other links.
TransportCosts job_costs(std::span<const std::string> names);

}  // namespace troupe
