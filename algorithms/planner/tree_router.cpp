#include "algorithms/planner/tree_router.hpp"

#include <algorithm>

namespace troupe {
namespace {

bool is_sliced(const Algorithm& algorithm, Pattern pattern) {
  if (!has_one_vector(pattern)) return true;
  if (pattern == Pattern::barrier || algorithm.slicing == Algorithm::Slicing::none) return false;
  return algorithm.slicing == Algorithm::Slicing::always || !has_root(pattern);
}

bool collects(Pattern pattern) { return reduces(pattern) || pattern == Pattern::barrier; }

bool spreads(Pattern pattern) {
  using enum Pattern;
  return pattern == barrier || pattern == broadcast || pattern == all_reduce || pattern == all_gather;
}

int size_of(const std::vector<int>& members) { return static_cast<int>(members.size()); }

}  // namespace

TreeRouter::TreeRouter(Hierarchy tiers, std::vector<const Algorithm*> algorithms, const PlanParams& params,
                       bool may_exchange)
    : tiers_(std::move(tiers)),
      algorithms_(std::move(algorithms)),
      params_(params),
      exchanges_(may_exchange && algorithms_.back()->exchanges && collects(params.pattern) &&
                 spreads(params.pattern)),
      root_indexes_(tiers_.size()),
      leader_indexes_(tiers_.size()) {
  find_indexes_of_rank(params.root, root_indexes_);
  compute_layout();
}

void TreeRouter::compute_layout() {
  const Pattern pattern = params_.pattern;
  std::vector<int> up;
  std::vector<int> path;
  layout_ = {.peers = 0, .has_partials = reduces(pattern)};
  for (std::size_t tier = 0; tier < tiers_.size(); ++tier) {
    const Algorithm& algorithm = *algorithms_[tier];
    int widest = 0;
    int height = 0;
    for (const std::vector<int>& members : tiers_[tier].members) {
      widest = std::max(widest, size_of(members));
      height = std::max(height, algorithm.hops(size_of(members)));
    }
    // Limit the owners to twice the average group size, so that one very large group does not multiply the
    // number of blocks for all the others.
    const int owners =
        std::min(widest, 2 * size_of(tiers_[tier].group_of) / static_cast<int>(tiers_[tier].members.size()));
    const bool sliced = is_sliced(algorithm, pattern);
    slices_.push_back(!sliced ? 1 : algorithm.owners != nullptr ? algorithm.owners(owners) : owners);
    heights_.push_back(height);
    up.insert(up.end(), height, tiers_[tier].level);
    if (sliced && has_root(pattern)) path.insert(path.end(), height, tiers_[tier].level);

    layout_.blocks *= slices_.back();
    if (pattern != Pattern::barrier) layout_.parts = std::max(layout_.parts, algorithm.tree_count);
    layout_.peers += algorithm.children == Algorithm::Children::of_owner_only
                         ? widest
                         : std::min(widest, 2 * family::ceil_log2(widest));
  }
  if (!has_one_vector(pattern)) layout_.blocks = params_.size;
  layout_.relayed = tiers_.size() > 1 ? layout_.blocks / slices_[0] : layout_.blocks;
  height_ = size_of(up);
  path_hops_ = size_of(path);

  const auto append = [&](const auto& first, const auto& last) {
    hop_levels_.insert(hop_levels_.end(), first, last);
  };
  if (pattern == Pattern::broadcast || pattern == Pattern::scatter) append(path.begin(), path.end());
  if (collects(pattern)) append(up.begin(), up.end());
  if (spreads(pattern)) append(up.rbegin() + (exchanges_ ? heights_.back() : 0), up.rend());
  if (pattern == Pattern::reduce || pattern == Pattern::gather) append(path.rbegin(), path.rend());
}

void TreeRouter::find_indexes_of_rank(int rank, std::vector<int>& indexes) const {
  for (int tier = 0, member = rank; tier < std::ssize(tiers_); member = tiers_[tier++].group_of[member]) {
    indexes[tier] = tiers_[tier].index_of[member];
  }
}

int TreeRouter::leader(int tier, int member) const {
  while (tier-- > 0) {
    const std::vector<int>& members = tiers_[tier].members[member];
    member = members[leader_indexes_[tier] % size_of(members)];
  }
  return member;
}

int TreeRouter::rank_at(const Position& position, int index) const {
  return leader(position.tier, tiers_[position.tier].members[position.group][index]);
}

TreeRouter::Position TreeRouter::position_of(int tier, int member) const {
  const int group = tiers_[tier].group_of[member];
  const int size = size_of(tiers_[tier].members[group]);
  return {tier,
          group,
          {tiers_[tier].index_of[member], leader_indexes_[tier] % size, size,
           tree_index_ % algorithms_[tier]->tree_count}};
}

template <class Visit>
void TreeRouter::for_each_active_group(Visit visit) const {
  for (int tier = 0, member = params_.rank, below = 0; tier < std::ssize(tiers_); below += heights_[tier++]) {
    const Position position = position_of(tier, member);
    visit(position, below);
    if (position.node.member != position.node.owner) return;
    member = position.group;
  }
}

template <class Tree, class Visit>
void TreeRouter::for_each_child(const Position& position, Tree tree, Visit visit) const {
  const TreeNode& mine = position.node;
  const Algorithm::Children where = algorithms_[position.tier]->children;
  if (where == Algorithm::Children::of_owner_only && mine.member != mine.owner) return;
  const auto consider = [&](int member) {
    if (member == mine.owner || member == mine.member) return;
    const Edge edge = tree(TreeNode{member, mine.owner, mine.size, mine.tree_index});
    if (edge.parent == mine.member) visit(rank_at(position, member), edge.hop);
  };
  if (where != Algorithm::Children::at_powers_of_two) {
    for (int distance = 1; distance < mine.size; ++distance) consider(mine.wrapped(mine.member + distance));
    return;
  }
  for (int distance = 1; distance < mine.size; distance *= 2) {
    consider(mine.wrapped(mine.member + distance));
    // Skip the member behind if it is also a power of two ahead, or it would be visited twice.
    if (!std::has_single_bit(static_cast<unsigned>(mine.size - distance)))
      consider(mine.wrapped(mine.member - distance));
  }
}

void TreeRouter::route_block(int block, int tree_index, StepScheduler& scheduler) {
  const Pattern pattern = params_.pattern;
  tree_index_ = tree_index;
  if (has_one_vector(pattern)) {
    for (int tier = 0, rest = block; tier < std::ssize(tiers_); rest /= slices_[tier++]) {
      leader_indexes_[tier] =
          is_sliced(*algorithms_[tier], pattern) ? rest % slices_[tier] : root_indexes_[tier];
    }
  } else {
    find_indexes_of_rank(block, leader_indexes_);
  }
  if (has_root(pattern)) find_path();

  if (pattern == Pattern::broadcast || pattern == Pattern::scatter) carry_from_root(scheduler);
  if (collects(pattern)) collect(scheduler);
  if (spreads(pattern)) spread(size_of(hop_levels_) - height_, scheduler);
  if (pattern == Pattern::reduce || pattern == Pattern::gather)
    carry_to_root(size_of(hop_levels_) - path_hops_, scheduler);
}

// At hop 0 nothing has been reduced yet, so its frames hold plain elements. Later hops carry accumulators.
void TreeRouter::collect(StepScheduler& scheduler) const {
  for_each_active_group([&](const Position& position, int below) {
    const bool top = position.tier + 1 == std::ssize(tiers_);
    if (top && exchanges_) return exchange(position, scheduler);
    const Algorithm& algorithm = *algorithms_[position.tier];
    const auto tree = [&](const TreeNode& node) { return algorithm.collect_edge(node); };
    for_each_child(position, tree, [&](int child, int hop) {
      scheduler.fold(child, below + hop, below + hop > 0, algorithm.reduces_own_value_last);
    });
    if (position.node.member != position.node.owner) {
      const Edge edge = tree(position.node);
      scheduler.send(rank_at(position, edge.parent), below + edge.hop, below + edge.hop > 0);
    } else if (top) {
      scheduler.mark_reduced_here();
    }
  });
}

// Recursive doubling. A member beyond the largest power of two sends its value to a partner at the start, and
// receives the result at the end.
void TreeRouter::exchange(const Position& position, StepScheduler& scheduler) const {
  const int member = position.node.member;
  const int cube = 1 << family::floor_log2(position.node.size);
  const int first = height_ - heights_.back();
  const int last = height_ - 1;
  if (member >= cube) {
    scheduler.send(rank_at(position, member - cube), first, first > 0);
    scheduler.take(rank_at(position, member - cube), last);
    return;
  }
  const bool has_extra_member = member + cube < position.node.size;
  if (has_extra_member) scheduler.fold(rank_at(position, member + cube), first, first > 0);
  for (int distance = 1, hop = first + (position.node.size > cube ? 1 : 0); distance < cube;
       distance *= 2, ++hop) {
    scheduler.send(rank_at(position, member ^ distance), hop, hop > 0);
    // Both partners use the lower member's value as the left operand, so their results are bitwise equal.
    scheduler.fold(rank_at(position, member ^ distance), hop, hop > 0, (member & distance) != 0);
  }
  scheduler.mark_reduced_here();
  if (has_extra_member) scheduler.send(rank_at(position, member + cube), last, false);
}

// Ranks on the path from the root already have the block, so nothing is sent to them.
void TreeRouter::spread(int first_hop, StepScheduler& scheduler) const {
  const auto lacks = [&](int rank) { return std::ranges::find(path_, rank, &PathEdge::from) == path_.end(); };
  for_each_active_group([&](const Position& position, int below) {
    if (position.tier + 1 == std::ssize(tiers_) && exchanges_) return;
    const int start = first_hop + height_ - below - heights_[position.tier];
    const auto tree = algorithms_[position.tier]->spread;
    if (position.node.member != position.node.owner && lacks(params_.rank)) {
      const Edge edge = tree(position.node);
      scheduler.take(rank_at(position, edge.parent), start + edge.hop);
    }
    for_each_child(position, tree, [&](int child, int hop) {
      if (lacks(child)) scheduler.send(child, start + hop, false);
    });
  });
}

// Finds the path from the root to the block's owner by following the collect trees.
void TreeRouter::find_path() {
  path_.clear();
  for (int tier = 0, member = params_.root, below = 0; tier < std::ssize(tiers_); ++tier) {
    Position position = position_of(tier, member);
    for (TreeNode& node = position.node; node.member != node.owner;) {
      const Edge edge = algorithms_[tier]->collect_edge(node);
      path_.push_back({rank_at(position, node.member), rank_at(position, edge.parent), below + edge.hop});
      node.member = edge.parent;
    }
    if (is_sliced(*algorithms_[tier], params_.pattern)) below += heights_[tier];
    member = position.group;
  }
}

void TreeRouter::carry_from_root(StepScheduler& scheduler) const {
  for (const PathEdge& edge : path_) {
    if (edge.from == params_.rank) scheduler.send(edge.to, edge.hop, false);
    if (edge.to == params_.rank) scheduler.take(edge.from, edge.hop);
  }
}

void TreeRouter::carry_to_root(int first_hop, StepScheduler& scheduler) const {
  for (const PathEdge& edge : path_) {
    const int hop = first_hop + path_hops_ - 1 - edge.hop;
    if (edge.to == params_.rank) scheduler.send(edge.from, hop, false);
    if (edge.from == params_.rank) scheduler.take(edge.to, hop);
  }
}

}  // namespace troupe
