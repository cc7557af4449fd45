#include "tests/simulation/chain.hpp"

#include <fmt/core.h>

#include <utility>

namespace troupe::sim {
namespace {

using gateway::Config;
using gateway::Policy;

std::size_t some_depth(Dice& dice) { return dice.pick({1, 2, 3, 8, 128, 1024}); }

void add_queue(Dice& dice, Config& config, const std::string& name) {
  gateway::QueueConfig& queue = config.queues[name];
  queue.depth = some_depth(dice);
  queue.max_deliveries = 0;
  if (!dice.chance(0.1)) return;
  queue.batch_count = std::min<std::size_t>(queue.depth, 3);
  queue.batch_timeout = Seconds(0.01);
}

void add_group(Dice& dice, Config& config, const std::string& name, Policy policy,
               std::vector<std::string> members) {
  for (const std::string& member : members) add_queue(dice, config, member);
  config.groups[name] = {policy, std::move(members), Seconds(0.05), some_depth(dice)};
}

}  // namespace

Chain Chain::improvise(Dice& dice) {
  Chain chain;
  const int length = dice.pick({1, 2, 2, 2, 3});
  chain.configs.resize(length);
  for (int rank = 0; rank < length; ++rank) {
    Config& config = chain.configs[rank];
    config.name = fmt::format("g{}", rank);
    config.rank = rank;
    config.drain_timeout = Seconds(0.1);
    config.queues[std::string(gateway::default_dead_letters)] = {.depth = 4096, .dead_letter = {}};
    for (int peer = 0; peer < length; ++peer)
      config.peers[peer] = {"localhost", static_cast<std::uint16_t>(7000 + peer)};
  }

  std::string tail = "in";
  Config* config = chain.configs.data();
  const auto lead_to = [&](const std::string& next) {
    config->routes.insert({std::exchange(tail, next), next});
  };
  add_queue(dice, *config, tail);
  chain.merges = dice.chance(0.2);
  if (chain.merges) {
    add_group(dice, *config, "ways", dice.pick({Policy::hash, Policy::dynamic}), {"left", "right"});
    lead_to("ways");
  }
  for (int rank = 1; rank < length; ++rank) {
    config->channels["onward"] = {rank, 7, some_depth(dice)};
    lead_to("onward");
    (++config)->channels[tail = "inward"] = {rank - 1, 7, some_depth(dice)};
  }
  if (dice.chance(0.3)) {
    const Policy policy = dice.pick({Policy::hash, Policy::broadcast, Policy::dynamic});
    chain.broadcasts = policy == Policy::broadcast;
    add_group(dice, *config, "outs", policy, chain.outlets = {"a", "b"});
    lead_to("outs");
  } else if (tail == "in" && dice.chance(0.5)) {
    chain.outlets = {tail};
  } else {
    add_queue(dice, *config, "out");
    lead_to("out");
    chain.outlets = {tail};
  }
  return chain;
}

}  // namespace troupe::sim
