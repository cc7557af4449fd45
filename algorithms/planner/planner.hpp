// The planner's entry point: turns a chosen algorithm into the list of steps that one rank executes.
#pragma once

#include "algorithms/algorithm_spec.hpp"
#include "platform/machine/topology.hpp"

namespace troupe {

/// Builds the plan of rank `params.rank`. The result depends only on the arguments, so all ranks build
/// matching plans without communicating.
///
/// The algorithm `spec` must support the kind of collective, `params.pattern`. If it does not, the behaviour
/// is undefined, so call `AlgorithmSpec::unsupported_reason` first.
Plan make_plan(const AlgorithmSpec& spec, const Topology& topology, PlanParams params);

}  // namespace troupe
