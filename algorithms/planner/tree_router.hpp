// Works out whom a rank sends each block of a collective's buffer to, and whom it receives the block from. An
// algorithm defines trees within one group (family/algorithm.hpp). This file joins those trees across the
// tiers of a hierarchy: for example, within hosts and then between hosts. A hop is one time step of a tree.
//
// For each block, one member of every group is the leader. It collects its group's contributions on the way
// up, represents the group on the next tier, and spreads the result on the way down. Leaders are picked by
// index modulo the group's size, so groups may be unequal. The leader of the top tier owns the block. In a
// broadcast, scatter, reduce or gather, the block also travels along a path between its owner and the call's
// root rank.
#pragma once

#include <vector>

#include "algorithms/family/algorithm.hpp"
#include "algorithms/planner/hierarchy.hpp"
#include "algorithms/planner/step_scheduler.hpp"

namespace troupe {

/// Computes the transfers of one rank, `params.rank`. The planner calls `route_block` for every block.
class TreeRouter {
 public:
  /// `algorithms` has one entry for each tier. `may_exchange` lets the top tier's algorithm use recursive
  /// doubling, in which pairs swap whole vectors, instead of its trees. That is safe only if nothing else is
  /// sent between those ranks, so it is false when two routers share a plan.
  TreeRouter(Hierarchy tiers, std::vector<const Algorithm*> algorithms, const PlanParams& params,
             bool may_exchange);

  /// The number of blocks, and the other properties that all ranks' plans have in common.
  [[nodiscard]] const PlanLayout& layout() const { return layout_; }
  /// For each hop, how far its data may travel, as an index into `Topology::levels`.
  [[nodiscard]] const std::vector<int>& hop_levels() const { return hop_levels_; }

  /// Reports to `scheduler` what this rank sends and receives for one block. `tree_index` chooses the tree if
  /// the algorithm has several, as a double ring has one for each direction.
  void route_block(int block, int tree_index, StepScheduler& scheduler);

 private:
  /// One edge of the path from the call's root to a block's owner. `from` and `to` are ranks.
  struct PathEdge {
    int from;
    int to;
    int hop;
  };

  /// A member's group on one tier, and its node in that group's tree.
  struct Position {
    int tier;
    int group;
    TreeNode node;
  };

  void compute_layout();
  /// Stores for each tier the position, within its group, of the member that contains `rank`.
  void find_indexes_of_rank(int rank, std::vector<int>& indexes) const;
  /// Returns the rank that represents `member` of `tier` for the current block.
  [[nodiscard]] int leader(int tier, int member) const;
  /// Returns the rank that represents the member at `index` in the position's group.
  [[nodiscard]] int rank_at(const Position& position, int index) const;
  [[nodiscard]] Position position_of(int tier, int member) const;
  /// Visits this rank's groups from the lowest tier up, ending with the first that another member leads.
  template <class Visit>
  void for_each_led_group(Visit visit) const;
  /// Calls `visit(rank, hop)` for each child of the position in `tree`.
  template <class Tree, class Visit>
  void for_each_child(const Position& position, Tree tree, Visit visit) const;

  // These report the current block's transfers: up the trees, by recursive doubling, down the trees, and
  // along the root's path, which `find_path` stores in `path_`. `first_hop` is the hop at which that stage
  // starts.
  void collect(StepScheduler& scheduler) const;
  void exchange(const Position& position, StepScheduler& scheduler) const;
  void spread(int first_hop, StepScheduler& scheduler) const;
  void find_path();
  void carry_from_root(StepScheduler& scheduler) const;
  void carry_to_root(int first_hop, StepScheduler& scheduler) const;

  Hierarchy tiers_;
  std::vector<const Algorithm*> algorithms_;
  PlanParams params_;
  bool exchanges_;
  PlanLayout layout_;
  std::vector<int> hop_levels_;
  /// For each tier, into how many blocks it cuts each block of the tier below.
  std::vector<int> slices_;
  /// For each tier, how many hops its trees take.
  std::vector<int> heights_;
  /// The sum of `heights_`.
  int height_ = 0;
  /// The number of hops set aside for the path between the root and a block's owner.
  int path_hops_ = 0;
  /// Indexed by tier: the index, within its group, of the member that contains the root.
  std::vector<int> root_indexes_;

  // The state of the block that is being routed. The leaders' positions in their groups are indexed by tier.
  std::vector<int> leader_indexes_;
  int tree_index_ = 0;
  std::vector<PathEdge> path_;
};

}  // namespace troupe
