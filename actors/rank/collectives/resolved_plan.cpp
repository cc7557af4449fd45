#include "actors/rank/collectives/resolved_plan.hpp"

#include "actors/rank/collectives/program.hpp"
#include "messages/channel.hpp"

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

}  // namespace troupe
