// What can be simulated. Each reports through `World::fail`.
#pragma once

#include "platform/settings.hpp"
#include "transport/sim/world.hpp"

namespace troupe::sim {

/// Without `ranks`, the seed decides the job's size too.
void simulate_job(World& world, std::optional<int> ranks);
/// A fault in the disks that the checks must catch, to show that they can.
enum class Plant : std::uint8_t { nothing, no_segment_sync, no_journal_sync };
void simulate_gateways(World& world, Plant plant);

/// For one process.
inline Settings some_settings(World& world, Seconds peer_timeout) {
  Settings settings;
  settings.peer_timeout = peer_timeout;
  settings.mailbox_dispatch = world.dice.chance(0.15);
  settings.log_level = world.logs() ? LogLevel::trace : LogLevel::off;
  return settings;
}

}  // namespace troupe::sim
