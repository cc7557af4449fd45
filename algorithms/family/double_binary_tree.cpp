// Double binary tree: two binary trees hang below the root, and each carries every other chunk. A rank that
// forwards in one tree is a leaf in the other, so no rank sends more than the vector's size in each
// direction. With p ranks, a chunk travels about log2 p hops from the root.
#include "algorithms/family/algorithm.hpp"

namespace troupe::family {
namespace {

int hops(int size) { return size > 1 ? floor_log2(size - 1) + 1 : 0; }

// The ranks other than the owner are nodes 1 to p-1 of an in-order binary tree, whose leaves are the odd
// nodes. The second tree shifts every rank by one node, which swaps leaves and inner nodes.
Edge spread(const TreeNode& tree_node) {
  const int nodes = tree_node.size - 1;
  const int node = (tree_node.distance_from_owner() - 1 + tree_node.tree_index) % nodes + 1;
  const int height = lowest_bit(node);
  const int left = node ^ (1 << height);
  const int parent = (left | 2 << height) <= nodes ? left | 2 << height : left;
  const int parent_past_owner = parent == 0 ? 0 : (parent - 1 + nodes - tree_node.tree_index) % nodes + 1;
  return {tree_node.wrapped(tree_node.owner + parent_past_owner), floor_log2(nodes) - height};
}

}  // namespace

constinit const Algorithm double_binary_tree{
    .name = "double_binary_tree",
    .patterns = set_of(Pattern::broadcast, Pattern::all_reduce, Pattern::reduce),
    .spread = spread,
    .hops = hops,
    .slicing = Algorithm::Slicing::none,
    .children = Algorithm::Children::anywhere,
    .tree_count = 2};

}  // namespace troupe::family
