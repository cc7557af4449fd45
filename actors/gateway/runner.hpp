// Runs a gateway's actors on a thread of their own.
#pragma once

#include <memory>
#include <troupe/gateway.hpp>

#include "platform/gateway_file/config.hpp"
#include "platform/settings/settings.hpp"

namespace troupe::gateway {

/// Any thread may call it. Destroying it stops the gateway at once.
class Runner {
 public:
  /// Returns once the gateway listens.
  static std::unique_ptr<Runner> start(const Config& config, const Settings& settings);
  virtual ~Runner() = default;

  virtual void stop() = 0;
  virtual std::vector<Leftover> wait() = 0;
};

}  // namespace troupe::gateway
