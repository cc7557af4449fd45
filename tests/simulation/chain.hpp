// A chain of gateways, with producers at its start and consumers at its end.
#pragma once

#include <optional>

#include "platform/gateway_file/config.hpp"
#include "transport/sim/rng.hpp"

namespace troupe::sim {

/// The files of the gateways. Producers feed the first one's queue "in".
struct Chain {
  /// A process that consumes from one queue, and sends its results to a member of an ordered merge.
  struct WorkerQueues {
    int rank = 0;
    std::string input;
    std::string output;
  };

  static Chain generate(Rng& rng);

  [[nodiscard]] bool stores() const { return durability != gateway::Durability::none; }
  /// Each outlet gets every message.
  [[nodiscard]] bool broadcasts() const { return outlet_policy == gateway::GroupPolicy::broadcast; }

  std::vector<gateway::Config> configs;
  /// Of every queue that the messages pass.
  gateway::Durability durability = gateway::Durability::crash;
  std::vector<WorkerQueues> workers;
  /// The last gateway's queues that have consumers.
  std::vector<std::string> outlets;
  /// Set if there are several outlets.
  std::optional<gateway::GroupPolicy> outlet_policy;
  /// Messages take different ways, and are merged again.
  bool merges = false;
};

}  // namespace troupe::sim
