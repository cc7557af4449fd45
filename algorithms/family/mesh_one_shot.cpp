// One-shot mesh: every block is sent directly to each rank that needs it, in one hop. Receivers reduce in
// rank order.
#include "algorithms/family/algorithm.hpp"

namespace troupe::family {
namespace {

// Receiving one round after sending gives each chunk time to arrive, so the receiver seldom waits.
int receive_lag(const PlanParams& params) { return params.pipelined && params.max_in_flight > 1 ? 1 : 0; }

void send_peer_blocks(const PlanParams& params, Plan& plan) {
  for (const int other : params.others()) plan.add({other}, {input}, {peer(other)});
}

void receive_peer_blocks(const PlanParams& params, Plan& plan) {
  for (int distance = 1; distance < params.size; ++distance) {
    const int other = params.ahead(-distance);
    plan.add({.block = other, .lag = receive_lag(params)}, {peer(other)}, {output});
  }
}

void plan_root(const PlanParams& params, Plan& plan) {
  if (params.pattern == Pattern::broadcast) return plan.add({}, Operands{input}, params.to_others());
  if (params.pattern == Pattern::reduce) return plan.add({}, params.in_rank_order(), Operands{output});
  if (params.pattern == Pattern::scatter) send_peer_blocks(params, plan);
  plan.add({params.rank}, {input}, {output});
  if (params.pattern == Pattern::gather) receive_peer_blocks(params, plan);
}

void plan_leaf(const PlanParams& params, Plan& plan) {
  const Step step{has_one_vector(params.pattern) ? 0 : params.rank};
  const bool sends = params.pattern == Pattern::reduce || params.pattern == Pattern::gather;
  plan.add(step, {sends ? input : peer(params.root)}, {sends ? peer(params.root) : output});
}

Plan plan(const PlanParams& params) {
  Plan plan;
  plan.layout = {.blocks = has_one_vector(params.pattern) ? 1 : params.size, .peers = params.size};
  plan.hop_levels.resize(1);
  switch (params.pattern) {
    case Pattern::barrier:
      for (const int other : params.others()) plan.add({}, {}, {peer(other)});
      for (const int other : params.others()) plan.add({}, {peer(other)}, {});
      break;
    case Pattern::all_reduce:
      plan.add({}, Operands{input}, params.to_others());
      plan.add({.lag = receive_lag(params)}, params.in_rank_order(), Operands{output});
      break;
    case Pattern::all_gather:
      plan.add({params.rank}, Operands{input}, params.to_others({output}));
      receive_peer_blocks(params, plan);
      break;
    case Pattern::reduce_scatter:
      send_peer_blocks(params, plan);
      plan.add({.block = params.rank, .lag = receive_lag(params)}, params.in_rank_order(), Operands{output});
      break;
    case Pattern::all_to_all:
      // Each block is sent before the receive that overwrites it, so this works in place.
      send_peer_blocks(params, plan);
      plan.add({params.rank}, {input}, {output});
      receive_peer_blocks(params, plan);
      break;
    case Pattern::scan:
    case Pattern::exclusive_scan: return direct_scan(params);
    case Pattern::broadcast:
    case Pattern::reduce:
    case Pattern::gather:
    case Pattern::gatherv:
    case Pattern::scatter:
    case Pattern::scatterv:
      params.rank == params.root ? plan_root(params, plan) : plan_leaf(params, plan);
      break;
  }
  return plan;
}

}  // namespace

constinit const Algorithm mesh_one_shot{.name = "mesh_one_shot",
                                        .patterns = ~0U,
                                        .spread = direct_from_owner,
                                        .hops = one_hop,
                                        .slicing = Algorithm::Slicing::none,
                                        .children = Algorithm::Children::of_owner_only,
                                        .flat = plan,
                                        .flat_patterns = ~0U};

}  // namespace troupe::family
