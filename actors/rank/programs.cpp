#include "actors/rank/programs.hpp"

#include "algorithms/planner.hpp"

namespace troupe {

Programs::Entry Programs::make(const Call& call) {
  constexpr std::size_t most_steps_kept = 100'000;
  if (steps_kept_ > most_steps_kept) {
    plans_.clear();
    recent_.fill({});
    steps_kept_ = 0;
  }

  const Signature& request = call.signature;
  const Pattern pattern = pattern_of(request.collective);
  Program program{.element_bytes = size_of(request.type)};
  if (reduces(pattern)) program.reduction = kernels::find_reduction(request.type, request.op);
  const Payload payload{call.count, program.element_bytes,
                        std::max(program.element_bytes, program.reduction.accumulator_bytes),
                        request.collective != Collective::all_to_allv};
  const Recipe recipe = request.plan != 0
                            ? Recipe(request.plan)
                            : chooser_.choose(pattern, payload.agreed ? payload : Payload()).recipe;

  Role role{pattern, ports_.rank(), group_.size(), request.root, group_.window()};
  program.schedule = make_schedule(plan_for(recipe, role).layout, pattern, payload, group_);
  role.pipelined = program.schedule.turns > 1;
  program.plan = &plan_for(recipe, role);
  const auto bytes = static_cast<double>(program.schedule.total * program.element_bytes);
  program.streaming = bytes >= group_.platform.streaming_bytes && !program.plan->reads_output;
  return {request, call.count, recipe.id(), program};
}

const Plan& Programs::plan_for(const Recipe& recipe, const Role& role) {
  const std::tuple key(recipe.id(), role.pattern, role.root, role.pipelined);
  if (const auto known = plans_.find(key); known != plans_.end()) return known->second;

  const Plan& plan = plans_[key] = make_plan(recipe, group_.topology, role);
  steps_kept_ += plan.steps.size() + 1;
  // All at once, so that the connections are made side by side.
  for (const Step& step : plan.steps) {
    for (const Operand& sink : plan.sinks(step)) {
      if (sink.place == Place::peer) ports_.at(Lane::collective, sink.index);
    }
  }
  return plan;
}

}  // namespace troupe
