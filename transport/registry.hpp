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

/// Whether the settings allow a transport that works wherever TCP does, and so can be the fall-back.
bool allows_plain_ip(const Settings& settings);

/// The allowed transport that is standalone, or null if there is none. A standalone transport, such as
/// "mmio", uses no sockets, and is never allowed together with another.
const Transport* standalone_transport(const Settings& settings);

/// Probes those of the `allowed` transports that need a device, and returns the names of those that have one.
/// Probing opens devices, so it stops at the first transport that reaches every peer without one: TCP, or
/// shared memory in a job on one host.
std::vector<std::string> find_devices(TransportList allowed, const Settings& settings, bool spans_hosts);

/// The costs from which to estimate the time of a job's collectives. They depend on the roster alone, so all
/// ranks get the same. A transport counts if every rank allows it and, if it needs a device, has found one.
/// The first of those decides whether ranks on one host share memory, and the first that does not share
/// memory gives the other costs. So "shm,verbs,tcp" gives shared memory within a host, and between hosts
/// RDMA's costs if every rank has a port, or else TCP's.
TransportCosts job_costs(const Roster& roster);

}  // namespace troupe
