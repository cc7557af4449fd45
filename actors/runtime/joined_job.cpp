#include "actors/runtime/joined_job.hpp"

#include <numeric>

#include "transport/registry.hpp"

namespace troupe {
namespace {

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

JoinedJob::JoinedJob(std::shared_ptr<Engine> carrier, const JoinRequest& join_request, Settings chosen,
                     Roster joined)
    : engine(std::move(carrier)),
      root(join_request.key.empty() ? join_request.placement.root : RootAddress()),
      name(join_request.name),
      settings(std::move(chosen)),
      roster(std::move(joined)),
      selection(agreed_selection(roster)) {}

std::vector<int> JoinedJob::everyone() const {
  std::vector<int> ranks(roster.ranks.size());
  std::iota(ranks.begin(), ranks.end(), 0);
  return ranks;
}

CommunicatorInfo JoinedJob::group_of(const std::vector<int>& members) const {
  const TransportCosts costs = job_costs(roster);
  CommunicatorInfo group{.topology = selection.topology->subset(members),
                         .platform = selection.platform,
                         .shares_memory = costs.shares_memory,
                         .network = costs.network,
                         .strict = settings.strict,
                         .max_waiting_sends = settings.max_waiting_sends,
                         .small_message_buffer = settings.small_message_buffer};
  // A rank table may claim that ranks are on one host when they are not. They cannot share memory then.
  std::map<int, int> real_hosts;
  for (int rank = 0; rank < group.size(); ++rank) {
    const RosterEntry& real = roster.ranks[members[rank]];
    const int host = group.topology.levels[group.topology.host_level()].group_of[rank];
    group.shares_memory =
        group.shares_memory && real_hosts.try_emplace(host, real.host).first->second == real.host;
    group.crowded = group.crowded || real.crowded || real.rationed;
    if (real.host != roster.ranks[members[0]].host) group.round_trip = roster.round_trip;
  }
  group.preferences = Preferences::of(selection, group.strict, group.tuning_key());
  return group;
}

std::vector<int> JoinedJob::network_ranks(std::vector<int> members) const {
  if (roster.shared_ranks.empty()) return members;
  for (int& member : members) member = roster.shared_ranks[member];
  return members;
}

}  // namespace troupe
