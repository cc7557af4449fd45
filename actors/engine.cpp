#include "actors/engine.hpp"

namespace troupe {
namespace {

std::unique_ptr<ChannelManager> make_manager(Loop& loop, Network& network) {
  auto manager = std::make_unique<ChannelManager>(loop, network);
  manager->expect(first_communicator);
  return manager;
}

}  // namespace

Engine::Engine(const Ticket& ticket, Settings chosen)
    : settings(std::move(chosen)),
      loop(settings),
      network(join_job(loop.io(), ticket, settings)),
      channels(make_manager(loop, *network)),
      driver(loop, network->roster().ranks.at(network->rank())) {}

}  // namespace troupe
