// The Network (see network.hpp) for every transport that sets its links up over sockets: shared memory, TCP
// and RDMA. All the links between two processes share one connection (connection/). This network sets each
// link up over that connection, and falls back from one transport to the next. The steps that differ between
// transports are in their Connectors (connector.hpp).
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
  /// The job's ranks, with their addresses. It is empty for a gateway, which gives the peer's address each
  /// time it connects.
  Roster roster;
  /// Both ends of every connection must prove that they know this key.
  Digest key{};
  /// If set, processes of other users on this host are refused. A gateway with no secret sets it, because
  /// anyone could compute its key.
  bool same_user_only = false;
  /// The IP addresses by which this rank reached the root, the rendezvous server of its job. A peer on the
  /// root's host reached the root locally, so it does not know which of its addresses other hosts can reach,
  /// and lists none in the roster. This rank dials such a peer at these addresses.
  std::vector<std::string> root_ips;
  // The listening Unix socket and TCP socket. Each is absent if the process does not listen that way.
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
