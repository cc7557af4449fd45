#pragma once

#include "transport/sockets/socket.hpp"

namespace troupe {

/// How long to wait for an address that came of a name, before the name is looked up again.
inline constexpr Seconds name_lookup_interval{2};

/// Every address refused the connection.
struct ConnectionRefused : Error {
  explicit ConnectionRefused(const std::string& what) : Error(ErrorCode::peer_lost, what) {}
};

/// Connects to the first of the endpoints that answers within `patience`. They are tried side by side, each a
/// little after the one before, so that an address which swallows packets delays nothing. Throws with what
/// became of each: Refused, or else peer_silent.
Async<Socket> connect(asio::io_context& io, std::vector<Endpoint> endpoints, Seconds patience = never);

}  // namespace troupe
