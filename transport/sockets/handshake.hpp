// Each end of a new connection proves that it knows the key, before anything else is read.
#pragma once

#include "transport/sockets/keys.hpp"
#include "transport/sockets/socket.hpp"

namespace troupe {

// Both throw access_denied for another key, or for another user on a Unix socket.
Async<> shake_hands_as_listener(Socket& socket, Digest key);
Async<> shake_hands_as_dialler(Socket& socket, Digest key);

/// Throws access_denied if the other end is a process of another user in this network namespace.
void require_same_user(Socket& socket);

}  // namespace troupe
