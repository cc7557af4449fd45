// Which abstract Unix sockets exist in this network namespace, and whose they are. Names here lack the zero
// byte that starts an abstract address.
#pragma once

#include <sys/types.h>

#include <optional>
#include <set>
#include <string>
#include <string_view>

namespace troupe {

/// The names that start with `prefix` and are listened on. Any user can take any name, so connect to learn
/// who listens. Throws if /proc/net/unix cannot be read.
std::set<std::string> abstract_listeners(std::string_view prefix);

/// The owner of a listener that cannot be connected to because its backlog is full. Empty if the kernel does
/// not say, as before Linux 5.3.
std::optional<uid_t> owner_of_listener(std::string_view name);

}  // namespace troupe
