// Nonuniform Bruck (NB). The reduction uses the mirror image of NHR's binomial tree. The result is spread by
// Bruck's all-gather, in which the distance doubles at each hop.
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
