// Opens an outgoing connection to a peer that may have several addresses.
#pragma once

#include "transport/sockets/paths.hpp"
#include "transport/sockets/socket.hpp"

namespace troupe {

/// The `timeout` to pass to `connect` for addresses that were resolved from a host name. It is short so that
/// the caller soon looks the name up again, in case its addresses have changed.
inline constexpr Seconds name_lookup_interval{2};

/// Thrown by `connect` when every address refused the connection, which usually means that nothing listens
/// there.
struct ConnectionRefused : Error {
  explicit ConnectionRefused(const std::string& what) : Error(ErrorCode::peer_lost, what) {}
};

/// Returns a connection to whichever endpoint accepts first. The attempts overlap, each starting at most 100
/// ms after the previous one, so an address that silently drops packets does not hold up the others.
/// `timeout` limits each attempt, and all but the last get at most 4 s. If all fail, it throws
/// ConnectionRefused, or an Error with the code `peer_silent` if any failed in another way. The text says
/// what happened at each address.
///
/// If `from` names an interface or a local address, the connection leaves by them. An interface that is down
/// or gone gives `peer_silent`. `from` must stay valid until the call ends.
Async<Socket> connect(asio::io_context& io, std::vector<Endpoint> endpoints, Seconds timeout = never,
                      const Path* from = nullptr);

/// Makes an accepted socket send by the path's interface, if the path names one and the connection came in by
/// it. Without this, two interfaces on one subnet would both answer by the first. Returns false if it came in
/// by another interface.
bool answer_by_path(Socket& socket, const Path& path);

}  // namespace troupe
