// Looks up the transports (ways of moving bytes, such as "shm" and "tcp") that are built into the library.
// registry.def lists them, and transport.hpp describes an entry. The pointers refer to constants, and never
// dangle. The settings "allow" the transports that TROUPE_TRANSPORT names, or else the default ones.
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

/// The allowed transport that is standalone, or null if there is none. A standalone transport, such as
/// "mmio", uses no sockets, and is never allowed together with another.
const Transport* standalone_transport(const Settings& settings);

/// The costs from which to estimate the time of a job's collectives. `names` are the transports that all its
/// ranks allow, in order of preference. The first transport decides whether ranks on one host share memory.
/// The first that does not share memory gives all the other costs. So "shm,tcp" gives shared memory within a
/// host, and TCP's costs between hosts.
TransportCosts job_costs(std::span<const std::string> names);

}  // namespace troupe
