// The entry point by which the public API starts a gateway inside this process.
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

  /// The first call starts a drain, and a second one cuts the drain short. Neither waits.
  virtual void stop() = 0;
  /// Blocks until the gateway has stopped, and returns the messages that it still had. Throws if it failed.
  virtual std::vector<Leftover> wait() = 0;
};

}  // namespace troupe::gateway
