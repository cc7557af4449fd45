#include "actors/rank/programs.hpp"

#include "algorithms/planner.hpp"

namespace troupe {

const Programs::Entry& Programs::make(Entry& entry, const Call& call) {
  constexpr std::size_t most_steps_kept = 100'000;
  if (steps_kept_ > most_steps_kept) {
    plans_.clear();
    for (Set& set : recent_) {
      for (Entry& stale : set.entries) stale.agreed.plan = 0;
    }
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

  entry.agreed.plan = 0;
  Cursor cursor;
  // Unequal parts and tiles say where their blocks lie, which may differ between calls of one signature.
  const bool end_to_end = call.input.offsets == nullptr && call.output.offsets == nullptr;
  if (end_to_end && entry.itinerary.fill(cursor, program, call, ports_.by_peer(Lane::collective)))
    program.legs = entry.itinerary.legs();
  entry.request = request;
  entry.count = call.count;
  entry.program = program;
  entry.agreed = request;
  entry.agreed.plan = recipe.id();
  return entry;
}

const Plan& Programs::plan_for(const Recipe& recipe, const Role& role) {
  const std::tuple key(recipe.id(), role.pattern, role.root, role.pipelined);
  if (const auto known = plans_.find(key); known != plans_.end()) return known->second;

  Plan& plan = plans_[key] = make_plan(recipe, group_.topology, role);
  plan.lends_in_place = !overwrites_what_is_still_read(plan, role.pattern);
  steps_kept_ += plan.steps.size() + 1;
  // All at once, so that the connections are made side by side.
  for (const Operand& operand : plan.operands) {
    if (operand.place == Place::peer) ports_.at(Lane::collective, operand.index);
  }
  return plan;
}

}  // namespace troupe
