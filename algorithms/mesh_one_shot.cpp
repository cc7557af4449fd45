// One hop: every block goes straight to each rank that needs it, which reduces in rank order.
#include "algorithms/planners.hpp"

namespace troupe {
namespace {

// Receiving a round late leaves the sender a chunk's time to deliver.
constexpr int receive_lag = 1;

using Steps = std::vector<Step>;

void send_each_its_block(const Role& role, Steps& steps) {
  for (const int other : role.others()) steps.push_back({other, {input}, {peer(other)}});
}

void receive_each_ones_block(const Role& role, Steps& steps) {
  for (int distance = 1; distance < role.size; ++distance) {
    const int other = role.ahead(-distance);
    steps.push_back({other, {peer(other)}, {output}, receive_lag});
  }
}

Steps root_steps(const Role& role) {
  Steps steps;
  if (role.pattern == Pattern::broadcast) return {{0, {input}, role.to_others()}};
  if (role.pattern == Pattern::reduce) return {{0, role.in_rank_order(), {output}}};
  if (role.pattern == Pattern::scatter) send_each_its_block(role, steps);
  steps.push_back({role.rank, {input}, {output}});
  if (role.pattern == Pattern::gather) receive_each_ones_block(role, steps);
  return steps;
}

Steps leaf_steps(const Role& role) {
  const int block = has_one_vector(role.pattern) ? 0 : role.rank;
  const bool sends = role.pattern == Pattern::reduce || role.pattern == Pattern::gather;
  return {sends ? Step{block, {input}, {peer(role.root)}} : Step{block, {peer(role.root)}, {output}}};
}

}  // namespace

Plan plan_mesh_one_shot(const Role& role) {
  Plan plan{has_one_vector(role.pattern) ? 1 : role.size, {}};
  Steps& steps = plan.steps;
  switch (role.pattern) {
    case Pattern::barrier:
      for (const int other : role.others()) steps.push_back({0, {}, {peer(other)}});
      for (const int other : role.others()) steps.push_back({0, {peer(other)}, {}});
      break;
    case Pattern::all_reduce:
      steps.push_back({0, {input}, role.to_others()});
      steps.push_back({0, role.in_rank_order(), {output}, receive_lag});
      break;
    case Pattern::all_gather:
      steps.push_back({role.rank, {input}, role.to_others({output})});
      receive_each_ones_block(role, steps);
      break;
    case Pattern::reduce_scatter:
      send_each_its_block(role, steps);
      steps.push_back({role.rank, role.in_rank_order(), {output}, receive_lag});
      break;
    case Pattern::all_to_all:
      // Every put comes before the receive that would overwrite its block, so this works in place.
      send_each_its_block(role, steps);
      steps.push_back({role.rank, {input}, {output}});
      receive_each_ones_block(role, steps);
      break;
    case Pattern::broadcast:
    case Pattern::reduce:
    case Pattern::gather:
    case Pattern::scatter: steps = role.rank == role.root ? root_steps(role) : leaf_steps(role); break;
  }
  return plan;
}

}  // namespace troupe
