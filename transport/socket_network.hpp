#pragma once

#include <optional>

#include "platform/settings/settings.hpp"
#include "transport/network.hpp"
#include "transport/sockets/keys.hpp"
#include "transport/sockets/presence.hpp"
#include "transport/sockets/socket.hpp"

namespace troupe {

/// What a rank has once it has joined.
struct Membership {
  int rank = 0;
  Roster roster;
  Digest key{};
  /// The key is no secret, so it proves nothing.
  bool same_user_only = false;
  /// How this rank reaches the root's host.
  std::vector<std::string> root_ips;
  std::optional<Listener> local_listener;
  std::optional<Listener> tcp_listener;
  /// Null for a gateway, and in a job of one rank.
  std::shared_ptr<Presence> presence;
};

/// Links over shared memory, RDMA and TCP. Each has a socket of its own, on which it is set up.
std::unique_ptr<Network> make_socket_network(asio::io_context& io, Membership membership,
                                             const Settings& settings);

}  // namespace troupe
