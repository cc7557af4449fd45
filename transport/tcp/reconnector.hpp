// Replaces the TCP connection of a link between two ranks when the network resets it. The link (a SocketLink)
// keeps its state, so its user sees only a delay.
//
// The rank with the lower number dials (makes) the new connection. On it, each end says how many frames
// (data) and notices (control messages) it has received, and then resends what the other lacks. The higher
// rank may be the only one that saw the reset, so it dials too, but only to ask the lower rank to reconnect.
// A dial that gets no answer is repeated. A refused dial means that the peer no longer listens, so the link
// ends at once. fsm/reconnect_table.hpp lists the states and transitions.
#pragma once

#include <functional>
#include <map>
#include <memory>

#include "transport/sockets/socket_link.hpp"

namespace troupe {

/// Reconnects all the TCP links of one rank. It runs on the rank's I/O loop, and must exist for as long as
/// that loop runs.
class Reconnector {
 public:
  /// Returns a new, authenticated connection to the rank with this number in the job.
  using ConnectFunction = std::function<Async<Socket>(int job_rank)>;

  /// `rank` is this rank's number in the job. A link that has no connection for `timeout` ends with an error.
  Reconnector(asio::io_context& io, int rank, Seconds timeout, ConnectFunction connect_to_rank);

  /// Makes a link to the rank `peer` survive resets. Call it before the link starts. `key` identifies the
  /// link as this end sees it, and requests to reconnect carry it. The reconnector does not keep the link
  /// alive. Does nothing if a link with that key already exists.
  void add_link(const std::shared_ptr<SocketLink>& link, const ChannelKey& key, int peer);
  /// Answers a peer's request to reconnect, which was the first message on the authenticated `socket`.
  void on_request(Socket socket, const ReconnectMessage& message);

 private:
  struct LinkState;

  /// Handles a broken connection: starts the timeout, and `dial_loop` unless that is already running.
  void on_lost(const std::shared_ptr<LinkState>& state, const Error& cause);
  /// Ends the link with `timeout_error` if it is still without a connection after `timeout_`.
  void check_timeout(const std::shared_ptr<LinkState>& state, const Error& timeout_error);
  /// Calls `send_request`, with exponential backoff, until the link has a connection or has ended. `cause` is
  /// why the connection was lost.
  Async<> dial_loop(std::shared_ptr<LinkState> state, Error cause);
  /// Dials once. Returns false if the peer replies that its end of the link is gone.
  Async<bool> send_request(std::shared_ptr<LinkState> state);
  [[nodiscard]] ReconnectMessage make_message(const LinkState& state) const;

  asio::io_context& io_;
  int rank_;
  Seconds timeout_;
  ConnectFunction connect_to_rank_;
  /// Each entry is owned by its link, and by the link's dial loop while that runs.
  std::map<ChannelKey, std::weak_ptr<LinkState>> links_;
};

}  // namespace troupe
