// Nonuniform hierarchical ring (NHR): each block has a binomial tree rooted at its owner. With p ranks it
// takes ceil(log2 p) hops in each direction, whether or not p is a power of two, and its largest transfers
// are between neighbours.
#include "algorithms/family/algorithm.hpp"

namespace troupe::family {

using enum Pattern;

constinit const Algorithm nhr{.name = "nhr",
                              .patterns = set_of(broadcast, all_reduce, reduce, all_gather, reduce_scatter),
                              .spread = binomial_spread,
                              .hops = ceil_log2};

}  // namespace troupe::family
