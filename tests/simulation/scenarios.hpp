// What can be simulated. Each reports through `World::fail`.
#pragma once

#include "platform/settings.hpp"
#include "transport/sim/world.hpp"

namespace troupe::sim {

/// Without `ranks`, the seed decides the job's size too.
void simulate_job(World& world, std::optional<int> ranks);
void simulate_gateways(World& world);

/// For one process.
inline Settings some_settings(World& world, Seconds peer_timeout) {
  Settings settings;
  settings.peer_timeout = peer_timeout;
  settings.mailbox_dispatch = world.dice.chance(0.15);
  settings.log_level = world.logs() ? LogLevel::trace : LogLevel::off;
  return settings;
}

}  // namespace troupe::sim
