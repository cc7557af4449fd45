#include "algorithms/planner/planner.hpp"

#include <algorithm>

#include "algorithms/planner/tree_router.hpp"

namespace troupe {
namespace {

// Returns the algorithm for each tier of a `sequence`, which has one tier for each topology level. If there
// is one part for each level, they pair up in order. Otherwise the first part covers the hosts and the levels
// below, each further part takes the next level up, and the last part covers all remaining levels.
std::vector<const Algorithm*> algorithms_by_tier(const std::vector<const Algorithm*>& parts,
                                                 const Topology& topology) {
  if (parts.size() == topology.levels.size()) return parts;
  std::vector<const Algorithm*> algorithms;
  algorithms.reserve(topology.levels.size());
  for (int level = 0; level < std::ssize(topology.levels); ++level) {
    algorithms.push_back(
        parts[std::clamp(level - topology.host_level(), 0, static_cast<int>(parts.size()) - 1)]);
  }
  return algorithms;
}

// Returns one router, or two for `parallel`. The routers share the chunks equally.
std::vector<TreeRouter> make_routers(const AlgorithmSpec& spec, const Topology& topology,
                                     const PlanParams& params) {
  const std::vector<const Algorithm*> parts = spec.parts();
  if (spec.combinator() == Combinator::flat) return {{flat_hierarchy(topology), parts, params, true}};
  if (spec.combinator() == Combinator::sequence)
    return {{level_hierarchy(topology), algorithms_by_tier(parts, topology), params, true}};
  return {{two_tier_hierarchy(topology), parts, params, false},
          {rail_hierarchy(topology), {parts[1], parts[0]}, params, false}};
}

void merge_layout(Plan& plan, const TreeRouter& router) {
  const PlanLayout& own = router.layout();
  PlanLayout& all = plan.layout;
  all = {std::max(all.blocks, own.blocks), std::max(all.parts, own.parts), std::max(all.peers, own.peers),
         std::max(all.relayed, own.relayed), own.has_partials};
  const std::vector<int>& levels = router.hop_levels();
  plan.hop_levels.resize(std::max(plan.hop_levels.size(), levels.size()));
  for (std::size_t hop = 0; hop < levels.size(); ++hop)
    plan.hop_levels[hop] = std::max(plan.hop_levels[hop], levels[hop]);
}

}  // namespace

Plan make_plan(const AlgorithmSpec& spec, const Topology& topology, PlanParams params) {
  params.pattern = with_equal_counts(params.pattern);
  const Algorithm& first = *spec.parts()[0];
  if (spec.combinator() == Combinator::flat && (first.flat_patterns & set_of(params.pattern)) != 0) {
    Plan plan = first.flat(params);
    std::ranges::fill(plan.hop_levels, topology.levels.size() - 1);
    return plan;
  }

  std::vector<TreeRouter> routers = make_routers(spec, topology, params);
  if (params.pattern == Pattern::barrier) routers.erase(routers.begin() + 1, routers.end());
  Plan plan;
  for (const TreeRouter& router : routers) merge_layout(plan, router);
  const auto count = static_cast<int>(routers.size());
  plan.layout.parts *= count;

  // The two halves of `parallel` use the same channels at different hops. In a pipeline, one half's frames
  // would delay some of the other's, and so change the order of a reduction. That order must be the same
  // whether or not a call is pipelined, which can depend on the round trip that the job measured.
  PlanParams scheduled = params;
  if (spec.combinator() == Combinator::parallel && reduces(params.pattern)) scheduled.pipelined = false;
  StepScheduler scheduler(scheduled);
  for (int block = 0; block < plan.layout.blocks; ++block) {
    for (int part = 0; part < plan.layout.parts; ++part) {
      scheduler.begin(block, part);
      routers[part % count].route_block(block, part / count, scheduler);
    }
  }
  scheduler.emit_steps(plan);
  return plan;
}

}  // namespace troupe
