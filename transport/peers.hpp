// Makes links between gateways, by the same means as between ranks.
#pragma once

#include "platform/gateway/config.hpp"
#include "platform/settings.hpp"
#include "transport/network.hpp"

namespace asio {
class io_context;  // NOLINT(readability-identifier-naming): Asio's name
}

namespace troupe::gateway {

/// Port 0 if it does not listen.
HostPort listening_address(const Config& config);

class Peers {
 public:
  /// Throws if it cannot listen, or would do so beyond loopback without a secret.
  Peers(asio::io_context& io, const Config& config, Settings settings, std::function<void(Offer)> on_offer);

  /// Looks the name up afresh, off the loop.
  void dial(const HostPort& peer, Dial dial);

 private:
  asio::io_context& io_;
  Settings settings_;
  std::unique_ptr<Network> network_;
};

}  // namespace troupe::gateway
