// Makes links between gateways, by the same means as between ranks.
#pragma once

#include "platform/gateway_file/links.hpp"
#include "platform/settings/settings.hpp"
#include "transport/io_context.hpp"
#include "transport/network.hpp"

namespace troupe::gateway {

class PeerNetwork {
 public:
  /// Throws if it cannot listen, or would do so beyond loopback without a secret.
  static std::unique_ptr<PeerNetwork> open(asio::io_context& io, const Config& config,
                                           const Settings& settings,
                                           std::function<void(ChannelOffer)> on_offer);
  virtual ~PeerNetwork() = default;

  /// Looks the name up afresh, off the loop.
  virtual void dial(const HostPort& peer, Dial dial) = 0;
};

}  // namespace troupe::gateway
