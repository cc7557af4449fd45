// Two hops: each rank owns a p-th of the vector, collects it, and hands the result on. A rank sends
// 2(p-1)/p of the vector where one shot sends p-1 times it. The three stages run a round apart.
#include "algorithms/family/algorithm.hpp"

namespace troupe::family {
namespace {

// A channel then holds two stages' frames for two rounds.
constexpr int window_for_overlap = 4;

void finish_own_block(const Role& role, int lag, Plan& plan) {
  const bool is_root = role.rank == role.root;
  Operands sources = role.in_rank_order();
  Operands sinks = role.to_others({output});
  if (role.pattern == Pattern::reduce) sinks = {is_root ? output : peer(role.root)};
  if (role.pattern == Pattern::broadcast) {
    sources = {is_root ? input : peer(role.root)};
    std::erase_if(sinks, [&](Operand sink) { return sink.place == Place::peer && sink.index == role.root; });
  }
  if (role.window > 1) return plan.add({role.rank, 1, lag}, sources, sinks);
  // With one slot a channel, frames must be given back before there is room for the result.
  plan.scratch_cells = 1;
  plan.add({role.rank, 0}, sources, Operands{scratch(0)});
  plan.add({role.rank, 1}, Operands{scratch(0)}, sinks);
}

Plan plan(const Role& role) {
  const bool is_root = role.rank == role.root;
  const bool contributes = role.pattern != Pattern::broadcast || is_root;
  const bool wants_result =
      role.pattern == Pattern::all_reduce || (role.pattern == Pattern::reduce) == is_root;
  const int lag = role.pipelined && role.window >= window_for_overlap ? 1 : 0;
  Plan plan;
  plan.layout = {.blocks = role.size, .peers = role.size};
  plan.hop_levels.resize(2);

  if (contributes) {
    for (const int other : role.others()) plan.add({other, 0}, {input}, {peer(other)});
  }
  finish_own_block(role, lag, plan);
  if (wants_result) {
    for (const int other : role.others()) plan.add({other, 1, 2 * lag}, {peer(other)}, {output});
  }
  return plan;
}

}  // namespace

constinit const Algorithm mesh_two_shot{
    .name = "mesh_two_shot",
    .patterns = set_of(Pattern::broadcast, Pattern::all_reduce, Pattern::reduce),
    .spread = straight_from_owner,
    .hops = one_hop,
    .children = Algorithm::Children::of_owner_only,
    .flat = plan,
    .flat_patterns = ~0U};

}  // namespace troupe::family
