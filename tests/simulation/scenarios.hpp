// What can be simulated. Each reports through `Simulator::fail`.
#pragma once

#include "platform/settings/settings.hpp"
#include "transport/sim/simulator.hpp"

namespace troupe::sim {

/// Without `ranks`, the seed decides the job's size too.
void simulate_job(Simulator& simulator, std::optional<int> ranks);
/// A fault in the disks that the checks must catch, to show that they can.
enum class PlantedBug : std::uint8_t { nothing, no_segment_sync, no_journal_sync };
void simulate_gateways(Simulator& simulator, PlantedBug planted_bug);

/// For one process.
inline Settings random_settings(Simulator& simulator, Seconds peer_timeout) {
  Settings settings;
  settings.peer_timeout = peer_timeout;
  settings.mailbox_dispatch = simulator.rng.chance(0.15);
  settings.log_level = simulator.logs() ? LogLevel::trace : LogLevel::off;
  return settings;
}

}  // namespace troupe::sim
