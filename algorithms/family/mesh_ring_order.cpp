// Mesh in ring order: a ring's result, bit for bit, in a mesh's number of hops. The blocks and their owners
// are the ring's. Each rank sends a block straight to its owner, which reduces the contributions in the order
// in which a lap of the ring would pass them: from the next rank on, with its own last.
#include "algorithms/family/algorithm.hpp"

namespace troupe::family {

constinit const Algorithm mesh_ring_order{
    .name = "mesh_ring_order",
    .patterns = set_of(Pattern::all_reduce, Pattern::reduce, Pattern::reduce_scatter),
    .spread = direct_from_owner,
    .hops = one_hop,
    .slicing = Algorithm::Slicing::unless_rooted,
    .children = Algorithm::Children::of_owner_only,
    .reduces_own_value_last = true};

}  // namespace troupe::family
