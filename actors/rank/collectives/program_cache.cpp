#include "actors/rank/collectives/program_cache.hpp"

#include <utility>

#include "algorithms/planner/planner.hpp"
#include "algorithms/reduction_order.hpp"

namespace troupe {
namespace {

std::size_t bytes_of_turn(const Program& program, Pattern pattern) {
  const std::size_t chunk = std::min(program.chunking.chunk, program.chunking.block);
  std::size_t sent = 0;
  for (const Step& step : program.plan->steps) {
    for (const Operand& sink : program.plan->sinks(step)) {
      const std::size_t width = sink.partial ? program.reduction.accumulator_bytes : program.element_bytes;
      if (sink.place == Place::peer) sent += chunk * width + OverlapLimits::frame_overhead;
    }
  }
  // The root of a gather may have to stash what all ranks send, so each takes only its share of the limit.
  if (with_equal_counts(pattern) == Pattern::gather && program.chunking.turns > 1)
    sent = std::max(sent, chunk * program.element_bytes * program.plan->layout.blocks);
  return std::max(sent, program.scratch_bytes());
}

kernels::Reduction reduction_of(const Call& call) {
  const Signature& signature = call.signature;
  if (is_user_defined(signature.op)) return {.run = nullptr, .accumulator_bytes = call.unit_bytes()};
  return call.reduces_items ? kernels::find_item_reduction(signature.type, signature.op)
                            : kernels::find_reduction(signature.type, signature.op);
}

}  // namespace

void ProgramCache::expect_windows() {
  if (!std::exchange(expects_windows_, true)) forget_programs();
}

void ProgramCache::forget_programs() {
  for (Set& set : sets_) {
    for (Entry& stale : set.entries) {
      stale.planned.plan = 0;
      stale.storage = nullptr;
    }
  }
}

// The ranks must agree on the answer. If they do not know each other's sizes, the call counts as
// large.
bool ProgramCache::should_overlap(const Program& program, const PayloadSize& payload) const {
  // On a path with a longer round trip than this, keeping it full gains more than saving a copy.
  constexpr double max_zero_copy_round_trip = 1e-3;
  // A call that runs alone pipelines its steps over this many turns, so fewer at once would be a loss.
  constexpr std::size_t min_turns_at_once = 8;
  if (!group_.networked()) return false;
  const bool sizes_differ = !payload.same_count_on_all_ranks;
  if (expects_windows_ && group_.round_trip < max_zero_copy_round_trip &&
      (sizes_differ || ZeroCopy::has_large_chunks(program)))
    return false;
  if (program.chunking.turns == 1 && !sizes_differ) return true;
  const PlanLayout& layout = program.plan->layout;
  const std::size_t turn = program.chunking.chunk * program.element_bytes * layout.blocks * layout.parts;
  return group_.topology.hosts() > 1 && turn * min_turns_at_once <= group_.overlap.bulk_bytes;
}

const ProgramCache::Entry& ProgramCache::make(Entry& entry, const Call& call) {
  constexpr std::size_t max_cached_steps = 100'000;
  if (cached_steps_ > max_cached_steps) {
    plans_.clear();
    forget_programs();
    cached_steps_ = 0;
  }

  const Signature& request = call.signature;
  const Pattern pattern = pattern_of(request.kind);
  Program program{.element_bytes = call.unit_bytes()};
  if (reduces(pattern)) program.reduction = reduction_of(call);
  const PayloadSize payload{call.count,
                            program.element_bytes,
                            std::max(program.element_bytes, program.reduction.accumulator_bytes),
                            !has_local_counts(request.kind),
                            depends_on_order(request.type, request.op),
                            commutativity_of(request.op)};
  const AlgorithmSpec spec =
      request.plan != 0 ? AlgorithmSpec(request.plan) : chooser_.choose(pattern, payload).spec;

  PlanParams params{pattern, ports_.rank(), group_.size(), request.root(), group_.max_in_flight()};
  program.plan = plan_for(spec, params).get();
  program.chunking = make_chunking(program.plan->layout, pattern, payload, group_);
  const bool overlaps = should_overlap(program, payload);
  params.pipelined = program.chunking.turns > 1 && !overlaps;
  const std::shared_ptr<const Plan>& plan = plan_for(spec, params);
  program.plan = plan.get();
  const auto bytes = static_cast<double>(program.chunking.total * program.element_bytes);
  program.streaming = bytes >= group_.platform.streaming_bytes && !program.plan->reads_output;

  entry.planned.plan = 0;
  if (entry.storage.use_count() != 1) entry.storage = std::make_shared<Storage>();
  entry.storage->plan = plan;
  ResolvedPlan& resolved = entry.storage->resolved;
  PlanCursor cursor;
  // Steps are not cached for a call that gives its blocks' offsets (unequal parts, or tiles), because the
  // offsets may differ between calls with the same signature.
  const bool contiguous = call.input.offsets == nullptr && call.output.offsets == nullptr;
  // Nor are they cached for several turns that overlap, or for a call that runs alone and whose chunks a link
  // may receive straight into place. The executor looks out for such chunks only in steps that it resolves.
  const bool has_placeable_chunks =
      group_.networked() && program.chunking.chunk * program.element_bytes >= PayloadBorrower::min_bytes;
  const bool is_cacheable = contiguous && (overlaps ? program.chunking.turns == 1 : !has_placeable_chunks);
  if (is_cacheable && resolved.fill(cursor, program, call, ports_.by_peer(Lane::collective)))
    program.steps = resolved.steps();
  entry.request = request;
  entry.count = call.count;
  entry.program = program;
  entry.overlaps = overlaps;
  entry.turn_bytes = overlaps ? bytes_of_turn(program, pattern) : 0;
  entry.planned = request;
  entry.planned.plan = spec.id();
  return entry;
}

const std::shared_ptr<const Plan>& ProgramCache::plan_for(const AlgorithmSpec& spec,
                                                          const PlanParams& params) {
  const std::tuple key(spec.id(), params.pattern, params.root, params.pipelined);
  if (const auto known = plans_.find(key); known != plans_.end()) return known->second;

  Plan plan = make_plan(spec, group_.topology, params);
  plan.allows_in_place_zero_copy = !has_in_place_hazard(plan, params.pattern);
  cached_steps_ += plan.steps.size() + 1;
  // Open all the plan's channels now, so that they connect in parallel.
  for (const Operand& operand : plan.operands) {
    if (operand.place == Place::peer) ports_.at(Lane::collective, operand.index);
  }
  return plans_.emplace(key, std::make_shared<const Plan>(std::move(plan))).first->second;
}

}  // namespace troupe
