// The description of a collective algorithm, and the list of the built-in ones. The planner turns a
// description into a plan, which is one rank's list of steps. docs/extending.md shows how to add an
// algorithm.
//
// An algorithm runs among the members of a group: all ranks or, in a hierarchy, for example the ranks of one
// host or the hosts of a cluster. The data is cut into blocks, and one member owns each block. Most
// algorithms are defined by two trees that are rooted at the owner: the "collect" tree reduces the members'
// contributions towards the owner, and the "spread" tree sends the result back out. planner/tree_router.hpp
// derives every collective except all_to_all and the scans from those trees.
#pragma once

#include <bit>
#include <cstdint>
#include <span>
#include <string_view>

#include "algorithms/plan.hpp"

namespace troupe {

/// The argument of a tree function. It asks for the parent of `member` in the tree that is rooted at `owner`.
/// Both are indexes in the group, from 0 to `size` - 1. Tree functions are never called for the owner itself.
struct TreeNode {
  /// Returns `index` modulo `size`, for an index from -`size` to 2 * `size` - 1.
  [[nodiscard]] int wrapped(int index) const {
    return index < 0 ? index + size : index >= size ? index - size : index;
  }
  /// How many places the member is ahead of the owner, around the ring.
  [[nodiscard]] int distance_from_owner() const { return wrapped(member - owner); }

  int member = 0;
  int owner = 0;
  int size = 1;
  /// Which tree is asked about, from 0 to `Algorithm::tree_count` - 1.
  int tree_index = 0;
};

/// The result of a tree function: the member's parent, and the hop (time step, from 0) at which the block
/// crosses between the two. In a spread tree that is a chain from owner 0, member 3 has parent 2 and hop 2.
struct Edge {
  int parent = 0;
  int hop = 0;
};

/// A constant table entry that defines one algorithm by its trees, by a hand-written plan, or by both.
struct Algorithm {
  /// Whether the buffer of an all-reduce, reduce or broadcast is cut into blocks with different owners, or
  /// travels as one block. `unless_rooted` cuts it only for an all-reduce, and leaves the other two as one
  /// block that their root rank owns.
  enum class Slicing : std::uint8_t { always, unless_rooted, none };
  /// Where a member's children can be, so that the planner need not test every member for every block.
  /// `at_powers_of_two` means a power of two ahead of or behind the member.
  enum class Children : std::uint8_t { of_owner_only, at_powers_of_two, anywhere };

  [[nodiscard]] bool supports(Pattern pattern) const { return (patterns & set_of(pattern)) != 0; }
  /// Returns the member's edge in the collect tree.
  [[nodiscard]] Edge collect_edge(const TreeNode& node) const {
    if (collect != nullptr) return collect(node);
    const Edge edge = spread(node);
    return {edge.parent, hops(node.size) - 1 - edge.hop};
  }

  std::string_view name;
  /// The collectives that the algorithm supports, as built by `set_of`.
  std::uint32_t patterns = 0;

  /// The spread tree. Null for an algorithm without trees, which cannot be part of a hierarchy.
  Edge (*spread)(const TreeNode&) = nullptr;
  /// The collect tree. If null, the spread tree is used with its hops in reverse order.
  Edge (*collect)(const TreeNode&) = nullptr;
  /// The number of hops that one tree takes in a group of `size` members.
  int (*hops)(int size) = nullptr;
  /// How many members own a block when a vector is sliced. Null means that all do.
  int (*owners)(int size) = nullptr;
  Slicing slicing = Slicing::always;
  Children children = Children::at_powers_of_two;
  /// The number of trees for each block. A block travels in smaller chunks, and successive chunks use the
  /// trees in rotation. A double ring has 2, one for each direction.
  int tree_count = 1;
  /// If true, an all-reduce or barrier uses recursive doubling instead of the trees: pairs of members
  /// exchange and reduce whole vectors. In a hierarchy, this applies only to the top tier.
  bool exchanges = false;
  /// If true, a member reduces the values that arrive in one hop with each other, and then with its own.
  /// Otherwise it starts from its own value.
  bool reduces_own_value_last = false;

  /// Builds a hand-written plan, which replaces the trees when the algorithm is used alone ("flat") and not
  /// in a hierarchy. Such a plan must keep the operands in rank order, and unless `flat_regroups` it must
  /// reduce them from left to right. A communicator that joined with the `strict` option promises that order,
  /// and uses only these plans to reduce.
  Plan (*flat)(const PlanParams&) = nullptr;
  /// The collectives for which `flat` is used, as built by `set_of`.
  std::uint32_t flat_patterns = 0;
  /// If true, `flat` may reduce as (a + b) + (c + d).
  bool flat_regroups = false;
};

/// Returns all algorithms. When predicted times are equal, the earlier algorithm wins.
std::span<const Algorithm* const> algorithms();

namespace family {

// Each is defined in the file of the same name, except double_ring (ring.cpp) and recursive_doubling
// (halving_doubling.cpp).
extern const Algorithm mesh_one_shot, mesh_two_shot, ring, double_ring, recursive_doubling, halving_doubling,
    nhr, nb, binomial_tree, double_binary_tree, pairwise, star, dissemination, mesh_ring_order;

constexpr int floor_log2(int value) {
  return static_cast<int>(std::bit_width(static_cast<unsigned>(value))) - 1;
}
constexpr int ceil_log2(int value) {
  return static_cast<int>(std::bit_width(static_cast<unsigned>(value - 1)));
}
/// The position of the lowest bit that is set: 2 for 12.
constexpr int lowest_bit(int value) { return std::countr_zero(static_cast<unsigned>(value)); }

// Ready-made values for `Algorithm::spread` and `Algorithm::hops`.
constexpr Edge direct_from_owner(const TreeNode& node) { return {node.owner, 0}; }
constexpr int one_hop(int size) { return size > 1 ? 1 : 0; }
constexpr int one_hop_per_peer(int size) { return size - 1; }
/// A binomial tree, in which the number of members that have the block doubles at each hop.
Edge binomial_spread(const TreeNode& node);

// The plans for `scan` and `exclusive_scan`, which are in scans.cpp.
Plan direct_scan(const PlanParams& params);
Plan chain_scan(const PlanParams& params);
Plan doubling_scan(const PlanParams& params);

}  // namespace family
}  // namespace troupe
