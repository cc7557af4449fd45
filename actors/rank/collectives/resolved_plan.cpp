#include "actors/rank/collectives/resolved_plan.hpp"

#include "actors/rank/collectives/program.hpp"
#include "transport/outbox.hpp"

namespace troupe {
namespace {

// Enough for one exchange among 32 ranks, and few enough to stay in the L1 cache.
constexpr std::size_t max_batch_operands = 128;

std::size_t elements_in(const Step& step, const Program& program, const Call& call) {
  const std::size_t* const in = call.input.counts;
  const std::size_t* const out = call.output.counts;
  if (in == nullptr && out == nullptr) return program.chunking.elements_in(step.block);
  // Only all_to_allv has counts for both buffers. Each of its steps either reads the input or writes the
  // output.
  const bool by_input =
      out == nullptr || (in != nullptr && program.plan->sources(step)[0].place == Place::input);
  return by_input ? in[step.block] : out[step.block];
}

std::size_t offset_of(const Operand& operand, const ChunkRange& range, const Program& program,
                      const Call& call) {
  // An empty buffer may be null.
  if (range.count == 0) return 0;
  if (operand.place == Place::scratch) return operand.cell(range.turn) * program.cell_bytes();
  return program.offset(operand.place == Place::input ? call.input : call.output, range);
}

}  // namespace

bool ResolvedPlan::fill(PlanCursor& cursor, const Program& program, const Call& call,
                        std::span<Port* const> ports) {
  const Plan& plan = *program.plan;
  steps_.clear();
  operands_.clear();
  // The steps point into `operands_`, so it must never reallocate while they exist.
  const std::size_t room = std::max<std::size_t>(max_batch_operands, plan.max_operands);
  operands_.reserve(room);

  const auto add = [&](std::span<const Operand> operands, const ChunkRange& range) {
    for (const Operand& operand : operands) {
      const std::size_t width = operand.partial ? program.reduction.accumulator_bytes : program.element_bytes;
      operands_.push_back(operand.place == Place::peer
                              ? ResolvedOperand{ports[operand.index], range.count * width, operand, false}
                              : ResolvedOperand{nullptr, offset_of(operand, range, program, call), operand,
                                                program.streaming && operand.place == Place::output});
    }
    return std::span<const ResolvedOperand>(operands_).last(operands.size());
  };
  const auto any_peer = [](std::span<const Operand> operands) {
    return std::ranges::count(operands, Place::peer, &Operand::place) > 0;
  };
  const auto elements = [&](const Step& step) { return elements_in(step, program, call); };

  return cursor.advance(plan, program.chunking, elements, [&](const Step& step, const ChunkRange& range) {
    const std::span<const Operand> sources = plan.sources(step);
    const std::span<const Operand> sinks = plan.sinks(step);
    if (operands_.size() + sources.size() + sinks.size() > room) return false;
    const std::size_t bytes = range.count * program.element_bytes;
    // A result with a single contribution, as on rank 0 of a scan, may still need the kernel.
    const bool normalizes =
        program.reduction.normalizes && std::ranges::count(sinks, Place::output, &Operand::place) > 0;
    const bool copies = sources.size() == 1 && !sources[0].partial &&
                        std::ranges::none_of(sinks, &Operand::partial) && !normalizes;
    steps_.push_back({.sources = add(sources, range),
                      .sinks = add(sinks, range),
                      .bytes = bytes,
                      .copies = copies,
                      .lendable = copies && bytes >= PayloadBorrower::min_bytes &&
                                  (sources[0].place == Place::input || sources[0].place == Place::output),
                      .placeable = copies && bytes >= PayloadBorrower::min_bytes && any_peer(sources) &&
                                   sinks.size() == 1 && !any_peer(sinks),
                      .receives = any_peer(sources),
                      .sends = any_peer(sinks),
                      .plan_step = &step,
                      .range = range,
                      .elements = elements(step)});
    return true;
  });
}

bool ResolvedPlan::fill_as_model(Program program, const Call& call, std::span<Port* const> ports) {
  // With chunks this large, no step is skipped, and each is lendable or placeable if it ever can be.
  const PlanLayout& layout = program.plan->layout;
  program.chunking = one_turn_chunking(layout, false, PayloadBorrower::min_bytes * layout.parts, 1);
  PlanCursor cursor;
  return fill(cursor, program, call, ports);
}

std::span<const ResolvedStep> ResolvedPlan::fill_from(const ResolvedPlan& model, const Program& program,
                                                      const Call& call) {
  if (steps_.size() < model.steps_.size() || operands_.size() < model.operands_.size()) [[unlikely]] {
    steps_.resize(model.steps_.size());
    operands_.resize(model.operands_.size());
  }
  ResolvedStep* step = steps_.data();
  ResolvedOperand* operand = operands_.data();
  const Chunking& chunking = program.chunking;
  for (const ResolvedStep& original : model.steps_) {
    const int block = original.range.block;
    const std::size_t elements = chunking.elements_in(block);
    const std::size_t first = original.plan_step->part * chunking.chunk;
    if (chunking.skips(block, first, elements)) continue;
    const ChunkRange range{block, 0, first, std::min(chunking.chunk, elements - first)};
    const std::size_t bytes = range.count * program.element_bytes;
    *step = original;
    step->sources = {operand, step->sources.size()};
    step->sinks = {operand + step->sources.size(), step->sinks.size()};
    step->bytes = bytes;
    step->range.first = first;
    step->range.count = range.count;
    step->elements = elements;
    if (bytes < PayloadBorrower::min_bytes) step->lendable = step->placeable = false;
    ++step;

    // A step's sinks follow its sources.
    const ResolvedOperand* const end = std::to_address(original.sinks.end());
    for (const ResolvedOperand* each = original.sources.data(); each != end; ++each, ++operand) {
      *operand = *each;
      if (each->port != nullptr) {
        operand->bytes = each->operand.partial ? range.count * program.reduction.accumulator_bytes : bytes;
      } else if (each->operand.place == Place::scratch) {
        operand->bytes = each->operand.index * program.cell_bytes();
      } else if (each->bytes != 0) {
        // A chunk that starts its buffer in the model does so at every size.
        operand->bytes =
            program.offset(each->operand.place == Place::input ? call.input : call.output, range);
      }
    }
  }
  return {steps_.data(), step};
}

}  // namespace troupe
