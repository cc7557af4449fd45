// The entry point by which the public GatewayServer starts a gateway (Troupe's message broker) in this
// process.
#pragma once

#include <memory>
#include <troupe/gateway.hpp>

#include "platform/gateway_file/config.hpp"
#include "platform/settings/settings.hpp"

namespace troupe::gateway {

/// Runs a gateway's event loop on a thread of its own. Any thread may call its methods. Destroying it stops
/// the gateway without draining.
class Runner {
 public:
  /// Returns once the gateway is listening, or throws. `config` is the gateway's file, with its queues and
  /// routes. `settings` has what comes from the environment, such as timeouts. Both are copied.
  static std::unique_ptr<Runner> start(const Config& config, const Settings& settings);
  virtual ~Runner() = default;

  /// The first call starts a drain: the gateway refuses new work, and stops once it has delivered what it
  /// can, or after `Config::drain_timeout`. A second call, from any thread, cuts the drain short. Neither
  /// waits.
  virtual void stop() = 0;
  /// Blocks until the gateway has stopped, and returns where messages were left, how many, and whether they
  /// are stored on disk. Throws if the gateway failed. Later calls give the same result.
  virtual std::vector<Leftover> wait() = 0;
};

}  // namespace troupe::gateway
