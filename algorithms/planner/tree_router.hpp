// Sends each block along its algorithms' trees, through a hierarchy.
//
// On each tier one member of every group leads for the block: it collects its group's contributions on the
// way up, and spreads the result on the way down. Leaders are picked by index, modulo the size of the group,
// so groups need not be equal. The leader of the top tier owns the block.
#pragma once

#include <vector>

#include "algorithms/family/algorithm.hpp"
#include "algorithms/planner/hierarchy.hpp"
#include "algorithms/planner/step_scheduler.hpp"

namespace troupe {

class TreeRouter {
 public:
  /// `algorithms` has one for each tier. `may_exchange` needs the top tier's channels to carry nothing else.
  TreeRouter(Hierarchy tiers, std::vector<const Algorithm*> algorithms, const PlanParams& params,
             bool may_exchange);

  [[nodiscard]] const PlanLayout& layout() const { return layout_; }
  [[nodiscard]] const std::vector<int>& hop_levels() const { return hop_levels_; }

  /// Tells the flow what this rank does for one block.
  void trace(int block, int tree_index, StepScheduler& scheduler);

 private:
  /// One crossing of a block on its way between the root and its owner.
  struct PathEdge {
    int from;
    int to;
    int hop;
  };

  /// A rank's group on one tier.
  struct Position {
    int tier;
    int group;
    TreeNode node;
  };

  void lay_out();
  void aim_at_rank(int rank, std::vector<int>& indexes) const;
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
  /// By tier: the blocks that it cuts each of the lower tier's into, and the hops that its trees take.
  std::vector<int> slices_;
  std::vector<int> heights_;
  int height_ = 0;
  /// Hops between the root and an owner.
  int path_hops_ = 0;
  std::vector<int> root_indexes_;

  // Of the block being traced.
  std::vector<int> leader_indexes_;
  int tree_index_ = 0;
  std::vector<PathEdge> path_;
};

}  // namespace troupe
