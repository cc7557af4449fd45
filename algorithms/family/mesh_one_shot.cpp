// One hop: every block goes straight to each rank that needs it, which reduces in rank order.
#include "algorithms/family/algorithm.hpp"

namespace troupe::family {
namespace {

// Receiving a round late leaves the sender a chunk's time to deliver.
int receive_lag(const Role& role) { return role.pipelined && role.window > 1 ? 1 : 0; }

void send_each_its_block(const Role& role, Plan& plan) {
  for (const int other : role.others()) plan.add({other}, {input}, {peer(other)});
}

void receive_each_ones_block(const Role& role, Plan& plan) {
  for (int distance = 1; distance < role.size; ++distance) {
    const int other = role.ahead(-distance);
    plan.add({.block = other, .lag = receive_lag(role)}, {peer(other)}, {output});
  }
}

void plan_root(const Role& role, Plan& plan) {
  if (role.pattern == Pattern::broadcast) return plan.add({}, Operands{input}, role.to_others());
  if (role.pattern == Pattern::reduce) return plan.add({}, role.in_rank_order(), Operands{output});
  if (role.pattern == Pattern::scatter) send_each_its_block(role, plan);
  plan.add({role.rank}, {input}, {output});
  if (role.pattern == Pattern::gather) receive_each_ones_block(role, plan);
}

void plan_leaf(const Role& role, Plan& plan) {
  const Step step{has_one_vector(role.pattern) ? 0 : role.rank};
  const bool sends = role.pattern == Pattern::reduce || role.pattern == Pattern::gather;
  plan.add(step, {sends ? input : peer(role.root)}, {sends ? peer(role.root) : output});
}

Plan plan(const Role& role) {
  Plan plan;
  plan.layout = {.blocks = has_one_vector(role.pattern) ? 1 : role.size, .peers = role.size};
  plan.hop_levels.resize(1);
  switch (role.pattern) {
    case Pattern::barrier:
      for (const int other : role.others()) plan.add({}, {}, {peer(other)});
      for (const int other : role.others()) plan.add({}, {peer(other)}, {});
      break;
    case Pattern::all_reduce:
      plan.add({}, Operands{input}, role.to_others());
      plan.add({.lag = receive_lag(role)}, role.in_rank_order(), Operands{output});
      break;
    case Pattern::all_gather:
      plan.add({role.rank}, Operands{input}, role.to_others({output}));
      receive_each_ones_block(role, plan);
      break;
    case Pattern::reduce_scatter:
      send_each_its_block(role, plan);
      plan.add({.block = role.rank, .lag = receive_lag(role)}, role.in_rank_order(), Operands{output});
      break;
    case Pattern::all_to_all:
      // Every put comes before the receive that would overwrite its block, so this works in place.
      send_each_its_block(role, plan);
      plan.add({role.rank}, {input}, {output});
      receive_each_ones_block(role, plan);
      break;
    case Pattern::broadcast:
    case Pattern::reduce:
    case Pattern::gather:
    case Pattern::scatter: role.rank == role.root ? plan_root(role, plan) : plan_leaf(role, plan); break;
  }
  return plan;
}

}  // namespace

constinit const Algorithm mesh_one_shot{.name = "mesh_one_shot",
                                        .patterns = ~0U,
                                        .spread = straight_from_owner,
                                        .hops = one_hop,
                                        .slicing = Algorithm::Slicing::none,
                                        .children = Algorithm::Children::of_owner_only,
                                        .flat = plan,
                                        .flat_patterns = ~0U};

}  // namespace troupe::family
