#include "actors/rank/collectives/program_cache.hpp"

#include "algorithms/planner/planner.hpp"

namespace troupe {

const ProgramCache::Entry& ProgramCache::make(Entry& entry, const Call& call) {
  constexpr std::size_t max_cached_steps = 100'000;
  if (cached_steps_ > max_cached_steps) {
    plans_.clear();
    for (Set& set : sets_) {
      for (Entry& stale : set.entries) stale.planned.plan = 0;
    }
    cached_steps_ = 0;
  }

  const Signature& request = call.signature;
  const Pattern pattern = pattern_of(request.kind);
  Program program{.element_bytes = size_of(request.type)};
  if (reduces(pattern)) program.reduction = kernels::find_reduction(request.type, request.op);
  const PayloadSize payload{call.count, program.element_bytes,
                            std::max(program.element_bytes, program.reduction.accumulator_bytes),
                            request.kind != CallKind::all_to_allv};
  const AlgorithmSpec spec = request.plan != 0
                                 ? AlgorithmSpec(request.plan)
                                 : chooser_.choose(pattern, payload.agreed ? payload : PayloadSize()).spec;

  PlanParams role{pattern, ports_.rank(), group_.size(), request.root_or_tag, group_.max_in_flight()};
  program.chunking = make_chunking(plan_for(spec, role).layout, pattern, payload, group_);
  role.pipelined = program.chunking.turns > 1;
  program.plan = &plan_for(spec, role);
  const auto bytes = static_cast<double>(program.chunking.total * program.element_bytes);
  program.streaming = bytes >= group_.platform.streaming_bytes && !program.plan->reads_output;

  entry.planned.plan = 0;
  PlanCursor cursor;
  // Unequal parts and tiles say where their blocks lie, which may differ between calls of one signature.
  const bool end_to_end = call.input.offsets == nullptr && call.output.offsets == nullptr;
  if (end_to_end && entry.resolved.fill(cursor, program, call, ports_.by_peer(Lane::collective)))
    program.steps = entry.resolved.steps();
  entry.request = request;
  entry.count = call.count;
  entry.program = program;
  entry.planned = request;
  entry.planned.plan = spec.id();
  return entry;
}

const Plan& ProgramCache::plan_for(const AlgorithmSpec& spec, const PlanParams& role) {
  const std::tuple key(spec.id(), role.pattern, role.root, role.pipelined);
  if (const auto known = plans_.find(key); known != plans_.end()) return known->second;

  Plan& plan = plans_[key] = make_plan(spec, group_.topology, role);
  plan.allows_in_place_zero_copy = !has_in_place_hazard(plan, role.pattern);
  cached_steps_ += plan.steps.size() + 1;
  // All at once, so that the connections are made side by side.
  for (const Operand& operand : plan.operands) {
    if (operand.place == Place::peer) ports_.at(Lane::collective, operand.index);
  }
  return plan;
}

}  // namespace troupe
