// The network for every transport that sets its links up over sockets. It listens, dials, authenticates, and
// falls back from one transport to the next. The steps that differ between transports are in their Connectors
// (connector.hpp). Each link has a connection of its own. Ranks and gateways both use this network.
#pragma once

#include <optional>

#include "platform/settings/settings.hpp"
#include "transport/network.hpp"
#include "transport/registry.hpp"
#include "transport/sockets/keys.hpp"
#include "transport/sockets/presence.hpp"
#include "transport/sockets/socket.hpp"

namespace troupe {

/// What a process needs in order to reach its peers and be reached. A rank gets it by joining its job.
struct Membership {
  int rank = 0;
  /// Has no ranks for a gateway, which gives the peer's address with each dial.
  Roster roster;
  /// Both ends of every connection must prove that they know this key.
  Digest key{};
  /// Set when anyone could work the key out, so that processes of other users on this host are refused.
  bool same_user_only = false;
  /// The addresses by which this rank reaches the root's host. They stand in for a peer on that host, which
  /// lists no address of its own.
  std::vector<std::string> root_ips;
  // One listener for each SocketKind. It is absent if the process does not listen that way.
  std::optional<Listener> local_listener;
  std::optional<Listener> ip_listener;
  /// The socket by which the other ranks of this host can tell that this process has ended. Null for a
  /// gateway, and in a job of one rank.
  std::shared_ptr<Presence> presence;
};

/// The network uses those of `transports` that the settings allow. Only tests pass a list of their own.
std::unique_ptr<Network> make_socket_network(asio::io_context& io, Membership membership,
                                             const Settings& settings,
                                             TransportList transports = registered_transports());

}  // namespace troupe
