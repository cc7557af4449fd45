#pragma once

#include "platform/gateway_file/config.hpp"
#include "transport/sim/sim_disk.hpp"
#include "transport/sim/simulator.hpp"

namespace troupe::sim {

class GatewayProcess;

/// A machine with one gateway and its clients. It outlives their processes.
struct Host {
  Host(const gateway::Config& its_config, std::uint64_t seed) : config(its_config), disk(seed) {}

  [[nodiscard]] bool disk_is_full() const { return disk.capacity != UINT64_MAX; }

  gateway::Config config;
  SimDisk disk;
  /// Null between two lives of the gateway.
  GatewayProcess* gateway_process = nullptr;
  /// If set, the gateway loses its disk after `changes_left` more changes, and this fault follows at once.
  /// That is how a fault strikes in the middle of a commit, or of a recovery.
  Callback fault_in_commit;
  int changes_left = 0;
};

}  // namespace troupe::sim
