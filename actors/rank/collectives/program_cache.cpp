#include "actors/rank/collectives/program_cache.hpp"

#include <utility>

#include "algorithms/planner/planner.hpp"
#include "algorithms/reduction_order.hpp"

namespace troupe {
namespace {

[[gnu::noinline]] std::size_t bytes_of_turn(const Program& program, CallKind kind) {
  const std::size_t chunk = std::min(program.chunking.chunk, program.chunking.block);
  std::size_t sent = 0;
  for (const Step& step : program.plan->steps) {
    for (const Operand& sink : program.plan->sinks(step)) {
      const std::size_t width = sink.partial ? program.reduction.accumulator_bytes : program.element_bytes;
      if (sink.place == Place::peer) sent += chunk * width + OverlapLimits::frame_overhead;
    }
  }
  // The root of a gather may have to stash what all ranks send, so each takes only its share of the limit.
  if (with_equal_counts(pattern_of(kind)) == Pattern::gather && program.chunking.turns > 1)
    sent = std::max(sent, chunk * program.element_bytes * program.plan->layout.blocks);
  return std::max(sent, program.scratch_bytes());
}

// An unfinished call may still be using the storage of the entry that is being replaced.
ProgramCache::Storage& own_storage(ProgramCache::Entry& entry) {
  if (entry.storage.use_count() != 1) [[unlikely]]
    entry.storage = std::make_shared<ProgramCache::Storage>();
  return *entry.storage;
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
  programs_.clear();
  choices_.clear();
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

const ProgramCache::Entry& ProgramCache::add_program(const Call& call, std::uint64_t hash) {
  constexpr std::size_t max_cached_steps = 100'000;
  if (cached_steps_ > max_cached_steps) [[unlikely]] {
    plans_.clear();
    forget_programs();
    cached_steps_ = 0;
  }

  const CachedChoice& choice = choice_for(call);
  return programs_.insert(hash, [&](Entry& entry) {
    entry.request = entry.planned = call.signature;
    entry.planned.plan = choice.algorithm;
    entry.count = call.count;
    Program& program = entry.program;
    if (choice.has_model) [[likely]] {
      const Entry& largest = choice.largest;
      Storage& storage = own_storage(entry);
      storage.plan = largest.storage->plan;
      program = largest.program;
      program.chunking = one_turn_chunking(program.plan->layout, program.chunking.blocks_are_slices,
                                           call.count, choice.chunk_alignment);
      program.steps = storage.resolved.fill_from(largest.storage->resolved, program, call);
      entry.overlaps = largest.overlaps;
      entry.turn_bytes = entry.overlaps ? bytes_of_turn(program, call.signature.kind) : 0;
    } else if (build(entry, choice, call, call.count)) {
      ResolvedPlan& resolved = entry.storage->resolved;
      PlanCursor cursor;
      if (resolved.fill(cursor, program, call, ports_.by_peer(Lane::collective)))
        program.steps = resolved.steps();
    }
  });
}

const ProgramCache::CachedChoice& ProgramCache::choice_for(const Call& call) {
  Signature request = call.signature;
  request.count = 0;
  const std::size_t unit_bytes = call.unit_bytes();
  const std::uint64_t hash = hash_of(call.signature) + size_class_of(call.count).first;
  const CachedChoice* const known = choices_.find(hash, [&](const CachedChoice& choice) {
    return choice.counts.contains(call.count) && choice.request == request &&
           choice.payload.element_bytes == unit_bytes;
  });
  return known != nullptr ? *known
                          : choices_.insert(hash, [&](CachedChoice& choice) { choose(choice, call); });
}

void ProgramCache::choose(CachedChoice& choice, const Call& call) {
  const Signature& request = call.signature;
  const Pattern pattern = pattern_of(request.kind);
  choice.request = request;
  choice.request.count = 0;
  choice.reduction = reduces(pattern) ? reduction_of(call) : kernels::Reduction{};
  choice.payload = {call.count,
                    call.unit_bytes(),
                    std::max(call.unit_bytes(), choice.reduction.accumulator_bytes),
                    !has_local_counts(request.kind),
                    depends_on_order(request.type, request.op),
                    commutativity_of(request.op)};
  choice.counts = size_class_of(call.count);
  choice.algorithm = request.plan;
  if (request.plan == 0) {
    const AlgorithmChoice chosen = chooser_.choose(pattern, choice.payload);
    choice.counts = choice.counts.intersection(chosen.counts);
    choice.algorithm = chosen.spec.id();
  }
  choice.chunk_alignment = chunk_alignment(call.unit_bytes());

  // Each of these properties changes at most once as the count grows, so it is enough to compare the two
  // ends.
  Entry& largest = choice.largest;
  const auto properties_at = [&](std::size_t count) {
    const bool is_cacheable = build(largest, choice, call, count) && largest.program.chunking.turns == 1;
    return std::tuple(is_cacheable, largest.overlaps, largest.program.streaming);
  };
  const auto of_smallest = properties_at(choice.counts.first);
  choice.has_model =
      call.count > 0 && std::get<0>(of_smallest) && properties_at(choice.counts.last) == of_smallest &&
      largest.storage->resolved.fill_as_model(largest.program, call, ports_.by_peer(Lane::collective));
}

bool ProgramCache::build(Entry& entry, const CachedChoice& choice, const Call& call, std::size_t count) {
  const Pattern pattern = pattern_of(call.signature.kind);
  const AlgorithmSpec spec(choice.algorithm);
  const PayloadSize payload = choice.payload.with_count(count);
  const bool is_on_gpu = call.signature.is_gpu_collective();
  Program& program = entry.program;
  program = {.element_bytes = payload.element_bytes, .reduction = choice.reduction};
  PlanParams params{pattern, ports_.rank(), group_.size(), call.signature.root(), group_.max_in_flight()};
  program.plan = plan_for(spec, params).get();
  program.chunking = make_chunking(program.plan->layout, pattern, payload, group_,
                                   is_on_gpu ? max_gpu_turn_bytes : SIZE_MAX);
  entry.overlaps = should_overlap(program, payload);
  params.pipelined = program.chunking.turns > 1 && !entry.overlaps;
  program.plan = (own_storage(entry).plan = plan_for(spec, params)).get();
  const auto bytes = static_cast<double>(program.chunking.total * program.element_bytes);
  program.streaming = bytes >= group_.platform.streaming_bytes && !program.plan->reads_output;
  entry.turn_bytes = entry.overlaps ? bytes_of_turn(program, call.signature.kind) : 0;

  // Steps are not cached for a call that gives its blocks' offsets (unequal parts, tiles, or segments of GPU
  // memory), because the offsets may differ between calls with the same signature.
  const bool contiguous = !is_on_gpu && call.input.offsets == nullptr && call.output.offsets == nullptr;
  // Nor are they cached for several turns that overlap, or for a call that runs alone and whose chunks a link
  // may receive straight into place. The executor looks out for such chunks only in steps that it resolves.
  const bool has_placeable_chunks =
      group_.networked() && program.chunking.chunk * program.element_bytes >= PayloadBorrower::min_bytes;
  return contiguous && (entry.overlaps ? program.chunking.turns == 1 : !has_placeable_chunks);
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
