// The ranks as a tree of groups, on each tier of which one algorithm runs.
#pragma once

#include <vector>

#include "platform/machine/topology.hpp"

namespace troupe {

struct Tier {
  /// Each group's members: ranks on the lowest tier, and above it the groups of the tier below.
  std::vector<std::vector<int>> members;
  /// For each member, its group and its index in it.
  std::vector<int> group_of;
  std::vector<int> index_of;
  /// The highest level of the topology that its links cross.
  int level = 0;
};

using Hierarchy = std::vector<Tier>;

/// One group, in which neighbours are as near as they can be.
Hierarchy flat_hierarchy(const Topology& topology);

/// A tier for each level.
Hierarchy level_hierarchy(const Topology& topology);

/// Two tiers: the groups of one level, which is the hosts where that divides the ranks, and then all of
/// those.
Hierarchy group_hierarchy(const Topology& topology);

/// The same two the other way up: rails, which have a rank from each group, and then all the rails.
Hierarchy rail_hierarchy(const Topology& topology);

}  // namespace troupe
