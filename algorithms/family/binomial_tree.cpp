// Binomial tree: the whole vector travels on one tree, and the number of ranks that have it doubles at each
// hop.
#include "algorithms/family/algorithm.hpp"

namespace troupe::family {

using enum Pattern;

Edge binomial_spread(const TreeNode& node) {
  const int bit = lowest_bit(node.distance_from_owner());
  return {node.wrapped(node.member - (1 << bit)), ceil_log2(node.size) - 1 - bit};
}

constinit const Algorithm binomial_tree{
    .name = "binomial_tree",
    .patterns = set_of(barrier, broadcast, all_reduce, reduce, gather, scatter),
    .spread = binomial_spread,
    .hops = ceil_log2,
    .slicing = Algorithm::Slicing::none};

}  // namespace troupe::family
