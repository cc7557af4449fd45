// Pairwise exchange: sends the same data as a mesh, but to one peer at a time. At hop k, each rank sends to
// the rank k ahead and receives from the rank k behind.
#include "algorithms/family/algorithm.hpp"

namespace troupe::family {
namespace {

Edge spread(const TreeNode& node) { return {node.owner, node.distance_from_owner() - 1}; }

// The distances k and p-k share a hop, so that an in-place call sends each block before overwriting it.
Plan plan_all_to_all(const PlanParams& params) {
  Plan plan;
  plan.layout = {.blocks = params.size, .peers = params.size};
  plan.hop_levels.resize(params.size / 2);
  plan.add({params.rank}, {input}, {output});
  for (int distance = 1; distance <= params.size / 2; ++distance) {
    const int ahead = params.ahead(distance);
    const int behind = params.ahead(-distance);
    plan.add({ahead, distance - 1}, {input}, {peer(ahead)});
    if (behind != ahead) plan.add({behind, distance - 1}, {input}, {peer(behind)});
    plan.add({behind, distance - 1}, {peer(behind)}, {output});
    if (behind != ahead) plan.add({ahead, distance - 1}, {peer(ahead)}, {output});
  }
  return plan;
}

using enum Pattern;

}  // namespace

constinit const Algorithm pairwise{.name = "pairwise",
                                   .patterns = set_of(all_reduce, all_gather, reduce_scatter, all_to_all),
                                   .spread = spread,
                                   .hops = one_hop_per_peer,
                                   .children = Algorithm::Children::of_owner_only,
                                   .flat = plan_all_to_all,
                                   .flat_patterns = set_of(all_to_all)};

}  // namespace troupe::family
