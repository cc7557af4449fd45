// The entry point by which the public GatewayServer starts a gateway (Troupe's message broker) in this
// process.
#pragma once

#include <memory>
#include <troupe/gateway.hpp>

#include "platform/gateway_file/config.hpp"
#include "platform/settings/settings.hpp"

namespace troupe::gateway {

/// Runs a gateway's actors on a thread of their own. Any thread may call its methods. Destroying it stops the
/// gateway without draining.
class Runner {
 public:
  /// Returns once the gateway is listening. Throws if the gateway cannot start.
  static std::unique_ptr<Runner> start(const Config& config, const Settings& settings);
  virtual ~Runner() = default;

  /// The first call starts a drain: the gateway refuses new work, delivers what it has, and then stops. A
  /// second call stops it without finishing the drain. Neither call waits.
  virtual void stop() = 0;
  /// Blocks until the gateway has stopped. Returns how many messages each queue, group or channel still had,
  /// and whether they are stored on disk. Throws if the gateway failed.
  virtual std::vector<Leftover> wait() = 0;
};

}  // namespace troupe::gateway
