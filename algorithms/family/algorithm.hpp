// What an algorithm is. Most are two trees for each block, rooted at the block's owner: one on which the
// members' contributions are collected, and one on which the result is spread. Every collective but
// all_to_all follows from those, on one level or on several (see routes.hpp).
#pragma once

#include <bit>
#include <cstdint>
#include <span>
#include <string_view>

#include "algorithms/plan.hpp"

namespace troupe {

/// A member of a group, other than the owner of the block in question.
struct TreeNode {
  [[nodiscard]] int wrapped(int index) const {
    return index < 0 ? index + size : index >= size ? index - size : index;
  }
  [[nodiscard]] int distance_from_owner() const { return wrapped(member - owner); }

  int member = 0;
  int owner = 0;
  int size = 1;
  /// Which of the algorithm's `tree_count`.
  int tree_index = 0;
};

/// A member's link towards the owner, and when the block crosses it.
struct Edge {
  int parent = 0;
  int hop = 0;
};

struct Algorithm {
  /// When one vector is cut into blocks with different owners.
  enum class Slicing : std::uint8_t { always, unless_rooted, none };
  /// Where a member's children can be, which spares looking at every member for every block.
  enum class Children : std::uint8_t { of_owner_only, at_powers_of_two, anywhere };

  [[nodiscard]] bool supports(Pattern pattern) const { return (patterns & set_of(pattern)) != 0; }
  [[nodiscard]] Edge collect_edge(const TreeNode& node) const {
    if (collect != nullptr) return collect(node);
    const Edge edge = spread(node);
    return {edge.parent, hops(node.size) - 1 - edge.hop};
  }

  std::string_view name;
  std::uint32_t patterns = 0;

  /// Null if it has no trees, and so no place in a hierarchy.
  Edge (*spread)(const TreeNode&) = nullptr;
  /// Null if it is `spread` backwards.
  Edge (*collect)(const TreeNode&) = nullptr;
  /// The height of the trees.
  int (*hops)(int size) = nullptr;
  /// How many members own a slice. Null if all do.
  int (*owners)(int size) = nullptr;
  Slicing slicing = Slicing::always;
  Children children = Children::at_powers_of_two;
  /// Sets of trees that share each block's chunks.
  int tree_count = 1;
  /// At the top of an all-reduce, members swap and add whole vectors instead.
  bool exchanges = false;

  /// A plan of its own for the patterns in `flat_patterns`, on one level. It reduces in rank order.
  Plan (*flat)(const PlanParams&) = nullptr;
  std::uint32_t flat_patterns = 0;
};

/// In the order in which they win ties.
std::span<const Algorithm* const> algorithms();

namespace family {

// Each is in the file of its name, or beside its nearest relative.
extern const Algorithm mesh_one_shot, mesh_two_shot, ring, double_ring, recursive_doubling, halving_doubling,
    nhr, nb, binomial_tree, double_binary_tree, pairwise, star, dissemination;

constexpr int floor_log2(int value) {
  return static_cast<int>(std::bit_width(static_cast<unsigned>(value))) - 1;
}
constexpr int ceil_log2(int value) {
  return static_cast<int>(std::bit_width(static_cast<unsigned>(value - 1)));
}
constexpr int lowest_bit(int value) { return std::countr_zero(static_cast<unsigned>(value)); }

constexpr Edge direct_from_owner(const TreeNode& node) { return {node.owner, 0}; }
constexpr int one_hop(int size) { return size > 1 ? 1 : 0; }
constexpr int one_hop_per_peer(int size) { return size - 1; }
Edge binomial_spread(const TreeNode& node);

}  // namespace family
}  // namespace troupe
