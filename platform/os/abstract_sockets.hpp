// Lists the abstract Unix sockets that are listening in this network namespace, and finds their owners. Names
// are given and returned without the zero byte that starts an abstract address. `troupe status` uses this to
// find the running jobs, and a message broker's clients to find the broker.
#pragma once

#include <sys/types.h>

#include <optional>
#include <set>
#include <string>
#include <string_view>

namespace troupe {

/// Returns the names of the listening sockets that start with `prefix`. Any user can bind any name, so
/// connect and check the peer's credentials before trusting one. Throws if /proc/net/unix cannot be read.
std::set<std::string> abstract_listeners(std::string_view prefix);

/// Asks the kernel which user owns a listening socket. Use this when connecting is impossible because the
/// backlog is full. Returns nothing if there is no such socket or the kernel does not report owners, as
/// before Linux 5.3.
std::optional<uid_t> owner_of_listener(std::string_view name);

}  // namespace troupe
