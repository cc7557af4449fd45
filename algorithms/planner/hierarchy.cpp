#include "algorithms/planner/hierarchy.hpp"

#include <algorithm>
#include <numeric>

namespace troupe {
namespace {

int top_of(const Topology& topology) { return static_cast<int>(topology.levels.size()) - 1; }

// Returns the ranks in depth-first order, so that the ranks of every group are adjacent.
std::vector<int> nearest_order(const Topology& topology) {
  std::vector<int> ranks(topology.ranks());
  std::iota(ranks.begin(), ranks.end(), 0);
  for (const Level& level : topology.levels) {
    const auto group = [&](int rank) { return level.group_of[rank]; };
    if (!std::ranges::is_sorted(ranks, {}, group)) std::ranges::stable_sort(ranks, {}, group);
  }
  return ranks;
}

// `levels` has a topology level and each rank's group for every tier. Each tier's groups must nest in the
// next tier's, and the last tier must have one group.
Hierarchy build(const std::vector<int>& order, const std::vector<std::pair<int, std::vector<int>>>& levels) {
  Hierarchy tiers;
  std::vector<int> member_of(order.size());
  std::iota(member_of.begin(), member_of.end(), 0);
  for (const auto& [level, group_of] : levels) {
    Tier& tier = tiers.emplace_back();
    tier.level = level;
    tier.members.resize(std::ranges::max(group_of) + 1);
    tier.group_of.assign(std::ranges::max(member_of) + 1, -1);
    tier.index_of.resize(tier.group_of.size());
    for (const int rank : order) {
      const int member = member_of[rank];
      if (tier.group_of[member] >= 0) continue;
      tier.group_of[member] = group_of[rank];
      tier.index_of[member] = static_cast<int>(tier.members[group_of[rank]].size());
      tier.members[group_of[rank]].push_back(member);
    }
    member_of = group_of;
  }
  return tiers;
}

int dividing_level(const Topology& topology) {
  const auto divides = [&](int level) {
    const int groups = topology.levels[level].groups();
    return groups > 1 && groups < topology.ranks();
  };
  if (divides(topology.host_level())) return topology.host_level();
  for (int level = 0; level < top_of(topology); ++level) {
    if (divides(level)) return level;
  }
  return 0;
}

}  // namespace

Hierarchy flat_hierarchy(const Topology& topology) {
  return build(nearest_order(topology), {{top_of(topology), topology.levels.back().group_of}});
}

Hierarchy level_hierarchy(const Topology& topology) {
  std::vector<std::pair<int, std::vector<int>>> levels;
  levels.reserve(topology.levels.size());
  for (const Level& level : topology.levels)
    levels.emplace_back(static_cast<int>(levels.size()), level.group_of);
  return build(nearest_order(topology), levels);
}

Hierarchy two_tier_hierarchy(const Topology& topology) {
  const int cut = dividing_level(topology);
  return build(nearest_order(topology),
               {{cut, topology.levels[cut].group_of}, {top_of(topology), topology.levels.back().group_of}});
}

// There are as many rails as the smallest group has ranks. A larger group puts several ranks on some rails.
Hierarchy rail_hierarchy(const Topology& topology) {
  const Tier groups = two_tier_hierarchy(topology)[0];
  const int rails = std::ranges::min(topology.levels[groups.level].sizes());
  std::vector<int> rail_of = groups.index_of;
  for (int& rail : rail_of) rail %= rails;
  return build(nearest_order(topology),
               {{top_of(topology), rail_of}, {groups.level, topology.levels.back().group_of}});
}

}  // namespace troupe
