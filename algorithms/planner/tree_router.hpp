// Works out whom a rank sends each block of a collective's buffer to, and whom it receives the block from. An
// algorithm defines trees within one group (family/algorithm.hpp). This file joins those trees across the
// tiers of a hierarchy (hierarchy.hpp). On tier 0 a group's members are ranks, such as those of one host. On
// each higher tier the members are whole groups of the tier below. A hop is a time step: a tree of height 3
// takes 3 hops.
//
// For each block, one member of every group is the leader. It collects its group's contributions on the way
// up, represents the group on the next tier, and spreads the result on the way down. The rank that leads on
// every tier owns the block. In a broadcast, scatter, reduce or gather, the block also travels along a path
// between its owner and the call's root rank.
//
// Leaders differ from block to block, which spreads the load. A block's number gives a leader's index for
// each tier, and a smaller group takes that index modulo its size. For example, a ring all-reduce on hosts
// {0,1,2,3} and {4,5,6,7} has 4 * 2 blocks. Block 6 has index 6 % 4 = 2 on tier 0, so ranks 2 and 6 lead
// their hosts. It has index 6 / 4 = 1 on tier 1, so the second host leads, and rank 6 is the owner. In a
// collective with one block for each rank, such as all_gather, rank r owns block r.
#pragma once

#include <vector>

#include "algorithms/family/algorithm.hpp"
#include "algorithms/planner/hierarchy.hpp"
#include "algorithms/planner/step_scheduler.hpp"

namespace troupe {

/// Computes the transfers of one rank, `params.rank`. The planner calls `route_block` for every block.
class TreeRouter {
 public:
  /// `algorithms` points to one static table entry for each tier, lowest first.
  ///
  /// `may_exchange` lets the top tier's algorithm use recursive doubling, in which pairs swap their values,
  /// instead of its trees. It must be false for `parallel(A,B)`, whose two routers feed one scheduler. The
  /// other router's traffic could make the scheduler put a swap's receive before its send, and the rank would
  /// then send a value that already includes its partner's.
  TreeRouter(Hierarchy tiers, std::vector<const Algorithm*> algorithms, const PlanParams& params,
             bool may_exchange);

  /// The number of blocks, and the other properties that all ranks' plans have in common.
  [[nodiscard]] const PlanLayout& layout() const { return layout_; }
  /// For each hop, the highest topology level that its data may cross (an index into `Topology::levels`). It
  /// tells the cost model whether to charge, say, the latency within a host or between hosts.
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
  /// Stores for each tier the index, within its group, of the member that contains `rank`.
  void find_indexes_of_rank(int rank, std::vector<int>& indexes) const;
  /// Returns the rank that represents `member` of `tier` for the current block.
  [[nodiscard]] int leader(int tier, int member) const;
  /// Returns the rank that represents the member at `index` in the position's group.
  [[nodiscard]] int rank_at(const Position& position, int index) const;
  [[nodiscard]] Position position_of(int tier, int member) const;
  /// Calls `visit(position, hops on the tiers below)` for each group in which this rank acts for the current
  /// block: its group on tier 0, and the group on each next tier for as long as it leads.
  template <class Visit>
  void for_each_active_group(Visit visit) const;
  /// Calls `visit(rank, hop)` for each child of the position in `tree`.
  template <class Tree, class Visit>
  void for_each_child(const Position& position, Tree tree, Visit visit) const;

  // The stages of `route_block`. `first_hop` is the hop at which a stage starts.

  /// Reduces up the trees, towards the owner.
  void collect(StepScheduler& scheduler) const;
  /// Recursive doubling in the top group, in place of its trees.
  void exchange(const Position& position, StepScheduler& scheduler) const;
  /// Sends the finished block down the trees.
  void spread(int first_hop, StepScheduler& scheduler) const;
  /// Sets `path_`, along which the next two functions move the block.
  void find_path();
  void carry_from_root(StepScheduler& scheduler) const;
  void carry_to_root(int first_hop, StepScheduler& scheduler) const;

  Hierarchy tiers_;
  std::vector<const Algorithm*> algorithms_;
  PlanParams params_;
  /// The top tier uses recursive doubling in this call.
  bool exchanges_;
  PlanLayout layout_;
  std::vector<int> hop_levels_;
  /// For each tier, how many different indexes its leaders take. A single buffer is cut into as many blocks
  /// as the product of these.
  std::vector<int> slices_;
  /// For each tier, how many hops its trees take.
  std::vector<int> heights_;
  /// The sum of `heights_`.
  int height_ = 0;
  /// The number of hops set aside for the path between the root and a block's owner.
  int path_hops_ = 0;
  /// Indexed by tier: the index, within its group, of the member that contains the root.
  std::vector<int> root_indexes_;

  // The state of the block that is being routed. `leader_indexes_` has an entry for each tier.
  std::vector<int> leader_indexes_;
  int tree_index_ = 0;
  std::vector<PathEdge> path_;
};

}  // namespace troupe
