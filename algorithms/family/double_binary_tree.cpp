// Two binary trees below the root take every other chunk each. A rank that forwards in one is a leaf in the
// other, so none sends more than the vector once in each direction, and a chunk is about log2 p hops from the
// root.
#include "algorithms/family/algorithm.hpp"

namespace troupe::family {
namespace {

int hops(int size) { return size > 1 ? floor_log2(size - 1) + 1 : 0; }

// The other ranks are the nodes 1 to p-1 of an in-order tree, whose leaves are the odd ones. The second tree
// moves every rank on by one node.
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
