// Everything goes through one rank: the root, or rank 0. It sends the fewest frames of all.
#include "algorithms/family/algorithm.hpp"

namespace troupe::family {

using enum Pattern;

constinit const Algorithm star{.name = "star",
                               .patterns = set_of(barrier, broadcast, all_reduce, reduce, gather, scatter),
                               .spread = direct_from_owner,
                               .hops = one_hop,
                               .slicing = Algorithm::Slicing::none,
                               .children = Algorithm::Children::of_owner_only};

}  // namespace troupe::family
