// Two-shot mesh: each of the p ranks owns 1/p of the vector, collects that block from the others, and sends
// them the result. A rank sends 2(p-1)/p times the vector's size, where the one-shot mesh sends p-1 times. In
// a pipelined call, the three stages (send, reduce and forward, receive) run one round apart.
#include "algorithms/family/algorithm.hpp"

namespace troupe::family {
namespace {

// Overlapping the stages keeps two stages' frames in flight for two rounds each.
constexpr int min_in_flight_for_overlap = 4;

void finish_own_block(const PlanParams& params, int lag, Plan& plan) {
  const bool is_root = params.rank == params.root;
  Operands sources = params.in_rank_order();
  Operands sinks = params.to_others({output});
  if (params.pattern == Pattern::reduce) sinks = {is_root ? output : peer(params.root)};
  if (params.pattern == Pattern::broadcast) {
    sources = {is_root ? input : peer(params.root)};
    std::erase_if(sinks,
                  [&](Operand sink) { return sink.place == Place::peer && sink.index == params.root; });
  }
  if (params.max_in_flight > 1) return plan.add({params.rank, 1, lag}, sources, sinks);
  // With only one frame in flight, the incoming frames must be released before the result can be sent, so the
  // result waits in scratch space.
  plan.scratch_cells = 1;
  plan.add({params.rank, 0}, sources, Operands{scratch(0)});
  plan.add({params.rank, 1}, Operands{scratch(0)}, sinks);
}

Plan plan(const PlanParams& params) {
  const bool is_root = params.rank == params.root;
  const bool contributes = params.pattern != Pattern::broadcast || is_root;
  const bool wants_result =
      params.pattern == Pattern::all_reduce || (params.pattern == Pattern::reduce) == is_root;
  const int lag = params.pipelined && params.max_in_flight >= min_in_flight_for_overlap ? 1 : 0;
  Plan plan;
  plan.layout = {.blocks = params.size, .peers = params.size};
  plan.hop_levels.resize(2);

  if (contributes) {
    for (const int other : params.others()) plan.add({other, 0}, {input}, {peer(other)});
  }
  finish_own_block(params, lag, plan);
  if (wants_result) {
    for (const int other : params.others()) plan.add({other, 1, 2 * lag}, {peer(other)}, {output});
  }
  return plan;
}

}  // namespace

constinit const Algorithm mesh_two_shot{
    .name = "mesh_two_shot",
    .patterns = set_of(Pattern::broadcast, Pattern::all_reduce, Pattern::reduce),
    .spread = direct_from_owner,
    .hops = one_hop,
    .children = Algorithm::Children::of_owner_only,
    .flat = plan,
    .flat_patterns = ~0U};

}  // namespace troupe::family
