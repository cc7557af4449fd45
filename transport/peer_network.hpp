// Makes links between gateways, with the same transports and authentication as between ranks. Gateways have
// no roster: each dials the addresses that its configuration file gives.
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
  /// to `on_offer`. Throws if it cannot listen, or if it would listen beyond loopback without a secret.
  static std::unique_ptr<PeerNetwork> open(asio::io_context& io, const Config& config,
                                           const Settings& settings,
                                           std::function<void(ChannelOffer)> on_offer);
  virtual ~PeerNetwork() = default;

  /// Dials the gateway at `peer`. The host name is resolved anew for each dial, without blocking the loop.
  virtual void dial(const HostPort& peer, Dial dial) = 0;
};

}  // namespace troupe::gateway
