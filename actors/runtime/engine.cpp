#include "actors/runtime/engine.hpp"

#include "transport/registry.hpp"

namespace troupe {
namespace {

std::unique_ptr<ChannelManager> make_manager(Loop& loop, Network& network) {
  auto manager = std::make_unique<ChannelManager>(loop, network);
  manager->expect(first_communicator);
  return manager;
}

// The topology comes from rank 0's rank table if it has one, and otherwise from the hosts that the ranks
// report.
SelectionConfig agreed_selection(const Roster& roster) {
  SelectionConfig selection = decode_selection_config(roster.selection);
  std::vector<int> hosts;
  std::vector<int> numa_nodes;
  for (const RosterEntry& rank : roster.ranks) {
    hosts.push_back(rank.host);
    numa_nodes.push_back(rank.numa_node);
  }
  if (!selection.topology) selection.topology = Topology::discovered(hosts, numa_nodes);
  if (selection.topology->ranks() != std::ssize(hosts))
    throw Error(ErrorCode::protocol, "rank 0's topology has the wrong size");
  return selection;
}

}  // namespace

Engine::Engine(const JoinRequest& join_request, Settings chosen)
    : root(join_request.key.empty() ? join_request.placement.root : RootAddress()),
      settings(std::move(chosen)),
      loop(settings),
      network(join_with_status_socket(loop, join_request, settings)),
      selection(agreed_selection(network->roster())),
      channels(make_manager(loop, *network)),
      inspector(loop, *network, settings),
      driver(loop, network->roster().ranks.at(network->rank())) {}

CommunicatorInfo Engine::group_of(const std::vector<int>& members) const {
  const Roster& roster = network->roster();
  const TransportCosts costs = job_costs(roster.transports);
  CommunicatorInfo group{.topology = selection.topology->subset(members),
                         .platform = selection.platform,
                         .shares_memory = costs.shares_memory,
                         .copies_per_byte = costs.copies_per_byte,
                         .strict = settings.strict};
  // A rank table may claim that ranks are on one host when they are not. They cannot share memory then.
  std::map<int, int> real_hosts;
  for (int rank = 0; rank < group.size(); ++rank) {
    const RosterEntry& real = roster.ranks[members[rank]];
    const int host = group.topology.levels[group.topology.host_level()].group_of[rank];
    group.shares_memory =
        group.shares_memory && real_hosts.try_emplace(host, real.host).first->second == real.host;
    group.crowded = group.crowded || real.crowded || real.rationed;
  }
  group.preferences = Preferences::of(selection, group.strict, group.tuning_key());
  return group;
}

}  // namespace troupe
