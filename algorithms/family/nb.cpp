// Nonuniform Bruck. It collects like NHR in a mirror, and spreads by Bruck's all-gather, at growing
// distances.
#include "algorithms/family/algorithm.hpp"

namespace troupe::family {
namespace {

Edge spread(const TreeNode& node) {
  const int hop = floor_log2(node.distance_from_owner());
  return {node.wrapped(node.member - (1 << hop)), hop};
}

Edge collect(const TreeNode& node) {
  const int hop = lowest_bit(node.size - node.distance_from_owner());
  return {node.wrapped(node.member + (1 << hop)), hop};
}

using enum Pattern;

}  // namespace

constinit const Algorithm nb{.name = "nb",
                             .patterns = set_of(broadcast, all_reduce, reduce, all_gather, reduce_scatter),
                             .spread = spread,
                             .collect = collect,
                             .hops = ceil_log2};

}  // namespace troupe::family
