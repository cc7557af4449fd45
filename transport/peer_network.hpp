// Makes links (connections) between gateways, which are Troupe's message brokers, with the same transports
// and authentication as between ranks. Unlike ranks, gateways never meet to exchange addresses: each dials
// (connects to) the addresses that its configuration file gives. ChannelOffer and Dial are in network.hpp.
// All calls and callbacks are on the thread that runs `io`.
#pragma once

#include "platform/gateway_file/links.hpp"
#include "platform/settings/settings.hpp"
#include "transport/io_context.hpp"
#include "transport/network.hpp"

namespace troupe::gateway {

/// A gateway has one of these. It is an interface so that the simulator can supply its own.
class PeerNetwork {
 public:
  /// Starts listening at the gateway's configured address, if it has one, and passes other gateways' requests
  /// to `on_offer`. Throws if it cannot listen, if it would listen beyond loopback without a secret to
  /// authenticate peers by, or if the chosen transport uses no sockets.
  static std::unique_ptr<PeerNetwork> open(asio::io_context& io, const Config& config,
                                           const Settings& settings,
                                           std::function<void(ChannelOffer)> on_offer);
  virtual ~PeerNetwork() = default;

  /// Dials the gateway at `peer`. The host name is resolved anew for each dial, without blocking the loop.
  /// The outcome goes to the callbacks in `dial`.
  virtual void dial(const HostPort& peer, Dial dial) = 0;
};

}  // namespace troupe::gateway
