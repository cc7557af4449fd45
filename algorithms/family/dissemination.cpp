// Dissemination barrier for p ranks, in ceil(log2 p) hops. At hop k, each rank signals the rank 2^k ahead and
// waits for the rank 2^k behind.
#include "algorithms/family/algorithm.hpp"

namespace troupe::family {
namespace {

Plan plan(const PlanParams& params) {
  Plan plan;
  plan.hop_levels.resize(ceil_log2(params.size));
  for (int hop = 0; hop < ceil_log2(params.size); ++hop) {
    plan.add({0, hop}, {}, {peer(params.ahead(1 << hop))});
    plan.add({0, hop}, {peer(params.ahead(-(1 << hop)))}, {});
  }
  return plan;
}

}  // namespace

constinit const Algorithm dissemination{
    .name = "dissemination", .patterns = set_of(Pattern::barrier), .flat = plan, .flat_patterns = ~0U};

}  // namespace troupe::family
