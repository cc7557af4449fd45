// Star: all data goes through the root, or through rank 0 if the collective has no root. No algorithm sends
// fewer frames.
#include "algorithms/family/algorithm.hpp"

namespace troupe::family {

using enum Pattern;

constinit const Algorithm star{
    .name = "star",
    .patterns = set_of(barrier, broadcast, all_reduce, reduce, gather, scatter, gatherv, scatterv),
    .spread = direct_from_owner,
    .hops = one_hop,
    .slicing = Algorithm::Slicing::none,
    .children = Algorithm::Children::of_owner_only};

}  // namespace troupe::family
