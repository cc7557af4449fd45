// Opens an outgoing connection to a peer that may have several addresses.
#pragma once

#include "transport/sockets/socket.hpp"

namespace troupe {

/// The connect timeout for addresses that were resolved from a host name. After it, the caller resolves the
/// name again, in case its addresses have changed.
inline constexpr Seconds name_lookup_interval{2};

/// Thrown by `connect` when every address refused the connection, which usually means that nothing listens
/// there.
struct ConnectionRefused : Error {
  explicit ConnectionRefused(const std::string& what) : Error(ErrorCode::peer_lost, what) {}
};

/// Returns a connection to whichever endpoint accepts first. The attempts overlap, each starting shortly
/// after the previous one, so an address that silently drops packets does not hold up the others. `timeout`
/// limits each attempt. If all fail, it throws ConnectionRefused or a peer_silent error, whose text says what
/// happened at each address.
Async<Socket> connect(asio::io_context& io, std::vector<Endpoint> endpoints, Seconds timeout = never);

}  // namespace troupe
