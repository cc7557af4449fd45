#include "actors/rank/schedules.hpp"

namespace troupe {

Schedules::Entry Schedules::make(const Call& call) {
  const Signature& request = call.signature;
  const Pattern pattern = pattern_of(request.collective);
  // In all_to_allv the ranks do not agree on a size.
  const std::size_t bytes =
      request.collective == Collective::all_to_allv ? 0 : call.count * size_of(request.type);
  const Algorithm& algorithm =
      request.plan != 0 ? algorithm_with_id(request.plan) : choose_algorithm(pattern, bytes, group_);
  const Plan& plan = plan_for(algorithm, pattern, request.root);
  return {request, call.count, id_of(algorithm), make_schedule(plan, request, call.count, group_)};
}

const Plan& Schedules::plan_for(const Algorithm& algorithm, Pattern pattern, int root) {
  const std::tuple key(&algorithm, pattern, root);
  if (const auto known = plans_.find(key); known != plans_.end()) return known->second;

  constexpr std::size_t most_plans = 256;
  if (plans_.size() == most_plans) {
    plans_.clear();
    recent_.fill({});
  }
  const Plan& plan = plans_[key] = algorithm.plan({pattern, ports_.rank(), group_.size, root});
  // All at once, so that the connections are made side by side.
  for (const Step& step : plan.steps) {
    for (const Operand& sink : step.sinks) {
      if (sink.place == Place::peer) ports_.at(Lane::collective, sink.peer);
    }
  }
  return plan;
}

}  // namespace troupe
