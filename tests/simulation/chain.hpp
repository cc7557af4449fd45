// A chain of gateways, with producers at its start and consumers at its end.
#pragma once

#include "platform/gateway/config.hpp"
#include "transport/sim/dice.hpp"

namespace troupe::sim {

/// The files of the gateways. Producers feed the first one's queue "in".
struct Chain {
  static Chain improvise(Dice& dice);

  std::vector<gateway::Config> configs;
  /// The last gateway's queues that have consumers.
  std::vector<std::string> outlets;
  /// Each outlet gets every message.
  bool broadcasts = false;
  /// Messages take different ways, and are merged again.
  bool merges = false;
};

}  // namespace troupe::sim
