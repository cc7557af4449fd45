// The layout of a simulated gateway run: one to three gateways in a row, joined by gateway channels.
// Producers feed the first gateway, and consumers read from the last.
#pragma once

#include <optional>

#include "platform/gateway_file/config.hpp"
#include "transport/sim/rng.hpp"

namespace troupe::sim {

/// The gateways' configurations, and the facts about them that the oracle needs. Producers send to the first
/// gateway's queue "in".
struct Chain {
  /// The queues of one worker, which consumes from `input` and sends its results to `output`, a member of an
  /// ordered merge. `rank` is the gateway that has both queues.
  struct WorkerQueues {
    int rank = 0;
    std::string input;
    std::string output;
  };

  /// Makes a random chain.
  static Chain generate(Rng& rng);

  /// Whether the queues keep their messages on disk.
  [[nodiscard]] bool stores() const { return durability != gateway::Durability::none; }
  /// Whether every outlet gets every message.
  [[nodiscard]] bool broadcasts() const { return outlet_policy == gateway::GroupPolicy::broadcast; }

  /// One configuration for each gateway, by rank.
  std::vector<gateway::Config> configs;
  /// The durability of every queue that the messages pass through.
  gateway::Durability durability = gateway::Durability::crash;
  std::vector<WorkerQueues> workers;
  /// The last gateway's queues that consumers read from. There are one or two.
  std::vector<std::string> outlets;
  /// How messages are spread over the outlets. Set only if there are two.
  std::optional<gateway::GroupPolicy> outlet_policy;
  /// Whether messages are spread over several queues and later merged again.
  bool merges = false;
};

}  // namespace troupe::sim
