// The nonuniform hierarchical ring: a binomial tree round each owner. It takes ceil(log2 p) hops each way
// with no penalty for any p, and its largest transfers are between neighbours.
#include "algorithms/family/algorithm.hpp"

namespace troupe::family {

using enum Pattern;

constinit const Algorithm nhr{.name = "nhr",
                              .patterns = set_of(broadcast, all_reduce, reduce, all_gather, reduce_scatter),
                              .spread = binomial_spread,
                              .hops = ceil_log2};

}  // namespace troupe::family
