#include "actors/runtime/engine.hpp"

namespace troupe {
namespace {

std::unique_ptr<ChannelManager> make_manager(Loop& loop, Network& network,
                                             const std::vector<std::uint64_t>& expected) {
  auto manager = std::make_unique<ChannelManager>(loop, network);
  for (const std::uint64_t communicator : expected) manager->expect(communicator);
  return manager;
}

}  // namespace

std::shared_ptr<Engine> Engine::join(const JoinRequest& join_request, const Settings& settings) {
  auto context = std::make_unique<Context>(settings);
  std::unique_ptr<Network> network = join_with_status_socket(context->loop, join_request, context->settings);
  return network ? std::make_shared<Engine>(std::move(context), std::move(network)) : nullptr;
}

Engine::Engine(std::unique_ptr<Context> context, std::unique_ptr<Network> joined,
               const std::vector<std::uint64_t>& expected)
    : context_(std::move(context)),
      network_(std::move(joined)),
      channels_(make_manager(loop(), network(), expected)),
      inspector_(loop(), network(), settings()),
      driver_(loop(), network().roster().ranks.at(network().rank())) {}

}  // namespace troupe
