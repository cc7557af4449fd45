// Arranges a topology's ranks as a tree of groups, so that the planner can run a different algorithm on each
// tier: for example, a mesh within each host and a ring between hosts.
#pragma once

#include <vector>

#include "platform/machine/topology.hpp"

namespace troupe {

/// One tier of a hierarchy: a partition of its members into groups.
struct Tier {
  /// The members of each group. On the lowest tier they are ranks; on higher tiers they are the groups of the
  /// tier below.
  std::vector<std::vector<int>> members;
  /// Indexed by member: the member's group, and its index within that group.
  std::vector<int> group_of;
  std::vector<int> index_of;
  /// The highest topology level that this tier's transfers cross.
  int level = 0;
};

/// The tiers from the lowest up. The last tier has a single group.
using Hierarchy = std::vector<Tier>;

/// A single group of all ranks, ordered so that ranks that share a host, pod and so on are adjacent.
Hierarchy flat_hierarchy(const Topology& topology);

/// One tier for each level of the topology.
Hierarchy level_hierarchy(const Topology& topology);

/// Two tiers: within groups, and then between groups. The groups are the hosts, unless there is only one host
/// or each has only one rank; then they come from the lowest level that does divide the ranks.
Hierarchy group_hierarchy(const Topology& topology);

/// The tiers of `group_hierarchy` in the opposite order: within rails, and then between rails. A rail
/// connects the ranks that have the same index in each group.
Hierarchy rail_hierarchy(const Topology& topology);

}  // namespace troupe
