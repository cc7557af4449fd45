// The steps of opening a link (between two ranks or gateways) that differ between transports. Every transport
// that sets its links up over a socket implements Connector.
//
// The socket network (socket_network.hpp) keeps one authenticated connection to each peer, retries, and falls
// back to the next transport. For each link it opens a channel within that connection, and hands the
// channel's two ends, which are ConnectionLinks, to the transport's Connectors. The dialler (the end that
// wants the link) sends a ChannelRequest, the listener sends a ChannelReply, and both make their Link.
// Between those two messages a transport may exchange whatever else it needs, such as addresses or file
// descriptors.
//
// A ChannelKey identifies the channel, and a Geometry gives the number and size of its buffers. The messages
// are in messages/setup.hpp.
#pragma once

#include <functional>
#include <memory>

#include "platform/settings/settings.hpp"
#include "transport/connection/connection_link.hpp"
#include "transport/network.hpp"
#include "transport/sockets/setup_messages.hpp"

namespace troupe {

/// What the network gives a Connector. The references stay valid for the connector's life.
struct ConnectorContext {
  asio::io_context& io;
  const Settings& settings;
  /// This process's rank in the whole job, and the job's ranks. The roster of a gateway is empty.
  int rank;
  const Roster& roster;
};

/// Accepts a peer's request: it calls `send_acceptance`, and makes the link. It is called at most once, and
/// must not block, because it runs on the event loop. If it throws, the dialler gets that error.
using AcceptLink = std::function<std::shared_ptr<Link>()>;

/// One process has one connector for each transport. All calls come from the thread that runs the loop, but
/// several links may be in progress at once. A link keeps its `channel`, on which it can send notices and,
/// after `use_slots`, frames. Over TCP, the channel is encrypted and survives resets.
///
/// What `dial` throws decides what the dialler does next:
/// - `access_denied` or `closed`: it gives up on the link.
/// - `system` or `invalid_argument`: it warns the user, and tries the next transport.
/// - ChannelEnded, which the channel throws if the connection ends: it retries the same transport a few
/// times.
/// - Any other Error: it tries the next transport quietly.
class Connector {
 public:
  virtual ~Connector() = default;

  /// Throws if the dial is sure to fail, which saves making a connection.
  virtual void check_before_dial(const Dial& /*dial*/) {}
  /// The dialler's side: sends `dial.request` first, calls `await_acceptance` last, and makes the link.
  /// Returns null if `await_acceptance` returns false.
  virtual Async<std::shared_ptr<Link>> dial(std::shared_ptr<ConnectionLink> channel, const Dial& dial) = 0;
  /// The listener's side: does whatever lies between the request and the reply. `request` is as the dialler
  /// sees the channel, so call `mirrored` on its geometry. If this throws, the dialler gets that error.
  virtual Async<AcceptLink> prepare(std::shared_ptr<ConnectionLink> channel, ChannelRequest request) = 0;
};

/// Reads the listener's ChannelReply. Returns false if the peer has dialled the same channel at the same
/// time, and the peer's request is the one to keep. Throws `closed` if the peer has left the communicator.
Async<bool> await_acceptance(ConnectionLink& channel);

/// Sends the ChannelReply that accepts a request. Only a Unix socket can pass `files` with it.
void send_acceptance(ConnectionLink& channel, SharedDescriptors files = {});

}  // namespace troupe
