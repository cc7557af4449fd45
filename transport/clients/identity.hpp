// Random ids by which a gateway (Troupe's message broker) recognises a producer, a client process or another
// gateway after a reconnection. Process ids would not do, because they repeat across containers and hosts.
#pragma once

#include <cstdint>

#include "transport/sockets/keys.hpp"

namespace troupe::gateway {

/// Returns an id with 63 random bits. The lowest bit is always set, so that 0 can mean "no id".
inline std::uint64_t new_identity() { return random_number() | 1; }

}  // namespace troupe::gateway
