// Two hops: each rank owns a p-th of the vector, collects it, and hands the result on. A rank sends
// 2(p-1)/p of the vector where one shot sends p-1 times it. The three stages run a round apart.
#include "algorithms/planners.hpp"

namespace troupe {

Plan plan_mesh_two_shot(const Role& role) {
  const bool is_root = role.rank == role.root;
  const bool contributes = role.pattern != Pattern::broadcast || is_root;
  const bool wants_result =
      role.pattern == Pattern::all_reduce || (role.pattern == Pattern::reduce) == is_root;
  Plan plan{role.size, {}};

  if (contributes) {
    for (const int other : role.others()) plan.steps.push_back({other, {input}, {peer(other)}, 0});
  }

  Step own{role.rank, role.in_rank_order(), role.to_others({output}), 1};
  if (role.pattern == Pattern::reduce) own.sinks = {is_root ? output : peer(role.root)};
  if (role.pattern == Pattern::broadcast) {
    own.sources = {is_root ? input : peer(role.root)};
    std::erase_if(own.sinks,
                  [&](Operand sink) { return sink.place == Place::peer && sink.peer == role.root; });
  }
  plan.steps.push_back(own);

  if (wants_result) {
    for (const int other : role.others()) plan.steps.push_back({other, {peer(other)}, {output}, 2});
  }
  return plan;
}

}  // namespace troupe
