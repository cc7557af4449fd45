#include "actors/rank/collectives/program_cache.hpp"

#include "algorithms/planner/planner.hpp"
#include "algorithms/reduction_order.hpp"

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
  const PayloadSize payload{
      call.count, program.element_bytes, std::max(program.element_bytes, program.reduction.accumulator_bytes),
      request.kind != CallKind::all_to_allv, depends_on_order(request.type, request.op)};
  const AlgorithmSpec spec =
      request.plan != 0
          ? AlgorithmSpec(request.plan)
          : chooser_.choose(pattern, payload.same_count_on_all_ranks ? payload : PayloadSize()).spec;

  PlanParams params{pattern, ports_.rank(), group_.size(), request.root(), group_.max_in_flight()};
  program.chunking = make_chunking(plan_for(spec, params).layout, pattern, payload, group_);
  params.pipelined = program.chunking.turns > 1;
  program.plan = &plan_for(spec, params);
  const auto bytes = static_cast<double>(program.chunking.total * program.element_bytes);
  program.streaming = bytes >= group_.platform.streaming_bytes && !program.plan->reads_output;

  entry.planned.plan = 0;
  PlanCursor cursor;
  // Steps are not cached for a call that gives its blocks' offsets (unequal parts, or tiles), because the
  // offsets may differ between calls with the same signature.
  const bool contiguous = call.input.offsets == nullptr && call.output.offsets == nullptr;
  if (contiguous && entry.resolved.fill(cursor, program, call, ports_.by_peer(Lane::collective)))
    program.steps = entry.resolved.steps();
  entry.request = request;
  entry.count = call.count;
  entry.program = program;
  entry.planned = request;
  entry.planned.plan = spec.id();
  return entry;
}

const Plan& ProgramCache::plan_for(const AlgorithmSpec& spec, const PlanParams& params) {
  const std::tuple key(spec.id(), params.pattern, params.root, params.pipelined);
  if (const auto known = plans_.find(key); known != plans_.end()) return known->second;

  Plan& plan = plans_[key] = make_plan(spec, group_.topology, params);
  plan.allows_in_place_zero_copy = !has_in_place_hazard(plan, params.pattern);
  cached_steps_ += plan.steps.size() + 1;
  // Open all the plan's channels now, so that they connect in parallel.
  for (const Operand& operand : plan.operands) {
    if (operand.place == Place::peer) ports_.at(Lane::collective, operand.index);
  }
  return plan;
}

}  // namespace troupe
