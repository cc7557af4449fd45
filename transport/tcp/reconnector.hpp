// Replaces the TCP connection of a link between two ranks when the network resets it. The link's user notices
// only a delay.
//
// The lower rank dials a new connection. On it, each end says how many frames and notices it has received,
// and then resends what the other lacks. The higher rank may be the only one that saw the reset, so it dials
// too, but only to report the loss. Dialling also tells either rank quickly if its peer has died.
// fsm/reconnect_table.hpp lists the states and transitions.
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
  using Call = std::function<Async<Socket>(int job_rank)>;

  /// `rank` is this rank's number in the job. A link that has no connection for `timeout` ends with an error.
  Reconnector(asio::io_context& io, int rank, Seconds timeout, Call call);

  /// Makes a link to the rank `peer` survive resets. Call it before the link starts. `key` is how the two
  /// ends identify the link. Does nothing if a link with that key already exists.
  void add_link(const std::shared_ptr<SocketLink>& link, const ChannelKey& key, int peer);
  /// Answers a peer's request to reconnect, which was the first message on the authenticated `socket`.
  void on_request(Socket socket, const ReconnectMessage& message);

 private:
  struct LinkState;

  void on_lost(const std::shared_ptr<LinkState>& state, const Error& cause);
  void check_timeout(const std::shared_ptr<LinkState>& state, const Error& timeout_error);
  Async<> dial_loop(std::shared_ptr<LinkState> state, Error cause);
  Async<bool> send_request(std::shared_ptr<LinkState> state);
  [[nodiscard]] ReconnectMessage make_message(const LinkState& state) const;

  asio::io_context& io_;
  int rank_;
  Seconds timeout_;
  Call call_;
  /// Each entry is owned by its link, and by the link's dial loop while that runs.
  std::map<ChannelKey, std::weak_ptr<LinkState>> links_;
};

}  // namespace troupe
