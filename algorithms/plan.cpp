#include "algorithms/plan.hpp"

#include <algorithm>

namespace troupe {

void Plan::add(Step step, std::span<const Operand> sources, std::span<const Operand> sinks) {
  step.first_operand = static_cast<int>(operands.size());
  step.source_count = static_cast<int>(sources.size());
  step.sink_count = static_cast<int>(sinks.size());
  operands.insert(operands.end(), sources.begin(), sources.end());
  operands.insert(operands.end(), sinks.begin(), sinks.end());
  steps.push_back(step);
  longest_lag = std::max(longest_lag, step.lag);
  reads_output = reads_output || std::ranges::count(sources, Place::output, &Operand::place) > 0;
}

std::vector<int> Role::others() const {
  std::vector<int> ranks;
  for (int distance = 1; distance < size; ++distance) ranks.push_back(ahead(distance));
  return ranks;
}

Operands Role::to_others(Operands first) const {
  for (const int other : others()) first.push_back(peer(other));
  return first;
}

Operands Role::in_rank_order() const {
  Operands sources;
  sources.reserve(size);
  for (int each = 0; each < size; ++each) sources.push_back(each == rank ? input : peer(each));
  return sources;
}

}  // namespace troupe
