#include "algorithms/plan.hpp"

#include <algorithm>

namespace troupe {

void Plan::add(Step step, std::span<const Operand> sources, std::span<const Operand> sinks) {
  step.first_operand = static_cast<int>(operands.size());
  step.source_count = static_cast<int>(sources.size());
  step.sink_count = static_cast<int>(sinks.size());
  operands.insert(operands.end(), sources.begin(), sources.end());
  for (Operand sink : sinks) {
    sink.replies =
        sink.place == Place::peer && std::ranges::any_of(sources, [&](const Operand& source) {
          return source.place == Place::peer && source.index == sink.index && source.partial == sink.partial;
        });
    operands.push_back(sink);
  }
  max_operands = std::max(max_operands, step.source_count + step.sink_count);
  steps.push_back(step);
  max_lag = std::max(max_lag, step.lag);
  reads_output = reads_output || std::ranges::count(sources, Place::output, &Operand::place) > 0;
}

// In place, a reduced chunk overwrites the input that went into it. If the input had only one reader, the
// result's arrival proves that the input has been read. With several readers it proves nothing, and neither
// does it in a scan, whose result does not come from the ranks that read the input.
bool has_in_place_hazard(const Plan& plan, Pattern pattern) {
  if (is_scan(pattern)) return true;
  if (!reduces(pattern)) return pattern == Pattern::all_to_all;
  std::vector<int> readers(static_cast<std::size_t>(plan.layout.blocks) * plan.layout.parts);
  return std::ranges::any_of(plan.steps, [&](const Step& step) {
    const std::span<const Operand> sources = plan.sources(step);
    if (std::ranges::count(sources, Place::input, &Operand::place) == 0) return false;
    return (readers[step.block * plan.layout.parts + step.part] +=
            sources.size() == 1 ? step.sink_count : 1) > 1;
  });
}

std::vector<int> PlanParams::others() const {
  std::vector<int> ranks;
  for (int distance = 1; distance < size; ++distance) ranks.push_back(ahead(distance));
  return ranks;
}

Operands PlanParams::to_others(Operands first) const {
  for (const int other : others()) first.push_back(peer(other));
  return first;
}

Operands PlanParams::in_rank_order() const {
  Operands sources;
  sources.reserve(size);
  for (int each = 0; each < size; ++each) sources.push_back(each == rank ? input : peer(each));
  return sources;
}

}  // namespace troupe
