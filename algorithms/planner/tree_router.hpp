// Works out whom a rank sends each block to and receives it from, by joining the algorithms' trees across the
// tiers of a hierarchy (for example, within hosts and then between hosts).
//
// For each block, one member of every group is the leader. It collects its group's contributions on the way
// up, represents the group on the next tier, and spreads the result on the way down. Leaders are picked by
// index modulo the group's size, so groups may be unequal. The leader of the top tier owns the block.
#pragma once

#include <vector>

#include "algorithms/family/algorithm.hpp"
#include "algorithms/planner/hierarchy.hpp"
#include "algorithms/planner/step_scheduler.hpp"

namespace troupe {

/// Computes the transfers of one rank, `params.rank`. The planner calls `trace` for every block.
class TreeRouter {
 public:
  /// `algorithms` has one entry for each tier. `may_exchange` allows recursive doubling on the top tier,
  /// which is safe only if that tier's channels carry nothing else.
  TreeRouter(Hierarchy tiers, std::vector<const Algorithm*> algorithms, const PlanParams& params,
             bool may_exchange);

  [[nodiscard]] const PlanLayout& layout() const { return layout_; }
  /// For each hop, the highest topology level that it crosses.
  [[nodiscard]] const std::vector<int>& hop_levels() const { return hop_levels_; }

  /// Reports to `scheduler` what this rank sends and receives for one block, on the tree numbered
  /// `tree_index`.
  void trace(int block, int tree_index, StepScheduler& scheduler);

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
  void find_indexes_of_rank(int rank, std::vector<int>& indexes) const;
  [[nodiscard]] int leader(int tier, int member) const;
  [[nodiscard]] int rank_at(const Position& position, int index) const;
  [[nodiscard]] Position position_of(int tier, int member) const;
  template <class Visit>
  void for_each_led_group(Visit visit) const;
  template <class Tree, class Visit>
  void for_each_child(const Position& position, Tree tree, Visit visit) const;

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
  /// Indexed by tier: into how many blocks the tier cuts each block of the tier below, and how many hops its
  /// trees take.
  std::vector<int> slices_;
  std::vector<int> heights_;
  int height_ = 0;
  /// The number of hops set aside for the path between the root and a block's owner.
  int path_hops_ = 0;
  /// Indexed by tier: the index, within its group, of the member that contains the root.
  std::vector<int> root_indexes_;

  // The state of the block that is being traced.
  std::vector<int> leader_indexes_;
  int tree_index_ = 0;
  std::vector<PathEdge> path_;
};

}  // namespace troupe
