// A transport's part in setting a link up over a socket.
//
// The socket network (socket_network.hpp) connects two processes, authenticates them, retries, and falls back
// to the next transport. It then hands the connection to the transport's Connector at each end. The dialler
// sends a ChannelRequest, the listener sends a ChannelReply, and both make their Link. A transport may
// exchange whatever else it needs, such as addresses or file descriptors, before and between those steps.
#pragma once

#include <functional>
#include <memory>

#include "platform/settings/settings.hpp"
#include "transport/network.hpp"
#include "transport/sockets/setup_messages.hpp"
#include "transport/sockets/socket_link.hpp"

namespace troupe {

/// What the network gives a Connector. The references stay valid for the connector's life.
struct ConnectorContext {
  asio::io_context& io;
  const Settings& settings;
  /// Makes a link, under this transport's name, that sends frames and notices over a TCP connection. In a
  /// job, the link reconnects by itself if the connection is reset. `key` and `geometry` are as this end sees
  /// them. An empty geometry gives a link for notices only.
  std::function<std::shared_ptr<SocketLink>(Socket socket, Geometry geometry, const ChannelKey& key,
                                            int peer_job_rank)>
      make_socket_link;
};

/// A peer's request that has been read in full, and that the listener has yet to accept or refuse.
struct PendingLink {
  /// As the dialler sees the channel. Mirror the key and the geometry to get the listener's view.
  ChannelRequest request;
  /// Called at most once, if the request is accepted, and must not wait. It calls `send_acceptance` and
  /// makes the link. If it throws, the connection is dropped.
  std::function<std::shared_ptr<Link>(Socket& socket)> accept;
};

/// One process has one connector for each transport. All calls come from the thread that runs the loop, but
/// several connections may be in progress at once. A link may move the socket out of the reference.
///
/// Throw an Error to give the transport up for this link; the dialler then tries the next transport. The
/// codes `system` and `invalid_argument` also give the user a warning. A std::system_error, which is what a
/// broken socket throws, makes the dialler try the same transport again.
class Connector {
 public:
  virtual ~Connector() = default;

  /// Throws if the dial is sure to fail, which saves making a connection.
  virtual void check_before_dial(const Dial& /*dial*/) {}
  /// The dialler's side: sends `dial.request`, calls `await_acceptance`, and makes the link. Returns null if
  /// that gave false, or if the dial is no longer wanted.
  virtual Async<std::shared_ptr<Link>> dial(Socket& socket, const Dial& dial) = 0;

  /// Lets the listener send something before it reads the dialler's first message. It is called for every
  /// connection on the transport's kind of socket, so only a transport that has its socket to itself uses it.
  virtual Async<> greet(Socket& /*socket*/) { co_return; }
  /// The listener's side: reads whatever follows the dialler's `first` message, up to the reply.
  virtual Async<PendingLink> read_request(Socket& socket, SetupMessage first) = 0;
};

/// Reads the listener's ChannelReply. Returns false if the peer has dialled the same channel and its
/// connection is to be used instead. Throws `closed` if the peer has left the communicator.
Async<bool> await_acceptance(Socket& socket);

/// Sends the ChannelReply that accepts a request.
void send_acceptance(Socket& socket);

}  // namespace troupe
