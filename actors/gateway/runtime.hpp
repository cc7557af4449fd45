// All of a gateway that lives on its loop.
#pragma once

#include "actors/gateway/gateway.hpp"

namespace troupe::gateway {

struct GatewayRuntime {
  GatewayRuntime(const Config& config, const Settings& settings, GatewayBackends backends = {},
                 const SetTimer& set_timer = nullptr)
      : loop(settings, set_timer),
        context{loop, settings, config.name, changes, tallies},
        gateway(loop.spawn<Gateway>(context, std::move(backends))) {
    try {
      gateway->open(config);
    } catch (...) {
      gateway->shutdown();
      throw;
    }
  }

  /// Each source that was ready has one turn. True if there was something to do.
  bool turn() {
    const std::uint64_t traffic = loop.traffic();
    const bool stored = context.disk->poll();
    const bool worked = gateway->poll() || stored;
    const std::size_t sources = context.ready.size();
    for (std::size_t i = 0; i < sources && !context.ready.empty(); ++i) {
      loop.tell(*context.ready.front(), Turn{});
      context.ready.pop_front();
    }
    loop.dispatch_pending();
    loop.poll_all();
    gateway->checkpoint();
    loop.dispatch_pending();
    return worked || sources > 0 || !context.ready.empty() || loop.traffic() != traffic;
  }

  /// Has clients ring from here on, and looks once more. True if the loop may sleep.
  bool arm() {
    gateway->arm();
    return !turn() && !gateway->poll() && !gateway->closed();
  }

  // Actors that the loop destroys last still refer to these two.
  ChangeTracker changes;
  FlushTrackers tallies{changes};
  Loop loop;
  GatewayContext context;
  ActorRef<Gateway> gateway;
};

}  // namespace troupe::gateway
