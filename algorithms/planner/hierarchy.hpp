// Arranges a topology's ranks as a tree of groups, so that the planner can run a different algorithm on each
// tier of the tree: for example, a mesh within each host and a ring between hosts.
//
// A topology's "levels" describe the hardware: they group the ranks by NUMA node, by host and so on, from the
// smallest groups up. A hierarchy's "tiers" are the groupings that algorithms work on. They need not match
// the levels: a single algorithm has one tier on any topology. The examples below are for two hosts, with
// ranks 0 to 3 and 4 to 7.
#pragma once

#include <vector>

#include "platform/machine/topology.hpp"

namespace troupe {

/// One tier of a hierarchy: a partition of its members into groups.
struct Tier {
  /// The members of each group. On the lowest tier they are ranks; on higher tiers they are the groups of the
  /// tier below.
  std::vector<std::vector<int>> members;
  /// For each member, its group, as an index into `members`.
  std::vector<int> group_of;
  /// For each member, its position within its group.
  std::vector<int> index_of;
  /// The highest topology level that messages within one of these groups may cross, as an index into
  /// `Topology::levels`. The cost model charges them at that level's latency and bandwidth.
  int level = 0;
};

/// The tiers from the lowest up. The last tier has a single group.
using Hierarchy = std::vector<Tier>;

/// One tier with a single group of all ranks. Ranks that are near each other are adjacent, so a ring enters
/// and leaves each host only once.
Hierarchy flat_hierarchy(const Topology& topology);

/// For `sequence(A,B,...)`: one tier for each level of the topology.
Hierarchy level_hierarchy(const Topology& topology);

/// For half of the data of `parallel(A,B)`. Two tiers: {0,1,2,3} and {4,5,6,7}, and then one group of those
/// two. The lower groups are the hosts. If there is only one host, or each host has only one rank, they come
/// from the lowest level that has several groups and puts at least two ranks together, or from level 0 if
/// there is no such level.
Hierarchy two_tier_hierarchy(const Topology& topology);

/// For the other half. The transpose of `two_tier_hierarchy`: {0,4}, {1,5}, {2,6} and {3,7}, and then one
/// group of those four. Each lower group, called a rail, has the ranks at the same position on every host. If
/// hosts are unequal, the smallest sets the number of rails, and a larger host puts several ranks on some
/// rails.
Hierarchy rail_hierarchy(const Topology& topology);

}  // namespace troupe
