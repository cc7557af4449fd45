// The steps of opening a link (a connection between two ranks or gateways) that differ between transports.
// Every transport that sets its links up over a socket implements Connector.
//
// The socket network (socket_network.hpp) connects two processes, authenticates them, retries, and falls back
// to the next transport. It hands each authenticated socket to the transport's Connector at both ends. The
// dialler (the end that connected) sends a ChannelRequest, the listener sends a ChannelReply, and both make
// their Link. A transport may exchange whatever else it needs, such as addresses or file descriptors, before
// and between those steps.
//
// A "channel" is what the link will serve: a ChannelKey identifies it, and a Geometry gives the number and
// size of its buffers. The messages are in messages/setup.hpp.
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
  /// Makes a link, under this transport's name, that sends frames (data) and notices (control messages) over
  /// a TCP connection. Between ranks, but not between gateways, the link reconnects by itself if the
  /// connection is reset. `key` and `geometry` are as this end sees them. An empty geometry gives a link for
  /// notices only. `peer_job_rank` is the peer's rank in the whole job, not in a sub-communicator.
  std::function<std::shared_ptr<SocketLink>(Socket socket, Geometry geometry, const ChannelKey& key,
                                            int peer_job_rank)>
      make_socket_link;
};

/// A peer's request that has been read in full, and that the listener has yet to accept or refuse.
struct PendingLink {
  /// As the dialler sees the channel. Call `mirrored` on its key and its geometry to get the listener's view.
  ChannelRequest request;
  /// Called at most once, if the request is accepted, and must not block, because it runs on the event loop.
  /// It calls `send_acceptance` and makes the link. If it throws, the connection is dropped.
  std::function<std::shared_ptr<Link>(Socket& socket)> accept;
};

/// One process has one connector for each transport. All calls come from the thread that runs the loop, but
/// several connections may be in progress at once. A connector may move from the `Socket&` that it is given,
/// so that its link keeps the connection.
///
/// What `dial` throws decides what the dialler does next:
/// - `access_denied` or `closed`: it gives up on the link.
/// - `system` or `invalid_argument`: it warns the user, and tries the next transport.
/// - Any other Error: it tries the next transport quietly.
/// - std::system_error, which is what a broken socket throws: it retries the same transport a few times.
class Connector {
 public:
  virtual ~Connector() = default;

  /// Throws if the dial is sure to fail, which saves making a connection.
  virtual void check_before_dial(const Dial& /*dial*/) {}
  /// The dialler's side: sends `dial.request`, calls `await_acceptance`, and makes the link. Returns null if
  /// the link is no longer needed, which is when `await_acceptance` or `dial.is_wanted()` returns false. The
  /// caller cancels a dial through `is_wanted`, for example once the peer's own dial has opened the channel.
  virtual Async<std::shared_ptr<Link>> dial(Socket& socket, const Dial& dial) = 0;

  /// Lets the listener send something before it reads the dialler's first message. The connection's transport
  /// is not known yet, so this is called for every connection on this transport's kind of socket. Only shared
  /// memory, which has the Unix socket to itself, can therefore use it.
  virtual Async<> greet(Socket& /*socket*/) { co_return; }
  /// The listener's side: reads whatever follows the dialler's `first` message, up to the reply.
  virtual Async<PendingLink> read_request(Socket& socket, SetupMessage first) = 0;
};

/// Reads the listener's ChannelReply. Returns false if the peer has dialled the same channel at the same
/// time, and the connection that the peer made is the one to keep. Throws `closed` if the peer has left the
/// communicator.
Async<bool> await_acceptance(Socket& socket);

/// Sends the ChannelReply that accepts a request.
void send_acceptance(Socket& socket);

}  // namespace troupe
