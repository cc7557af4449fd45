#pragma once

#include "algorithms/algorithm_spec.hpp"
#include "platform/machine/topology.hpp"

namespace troupe {

/// One rank's plan. The recipe must fit the role's pattern.
Plan make_plan(const AlgorithmSpec& spec, const Topology& topology, const PlanParams& params);

}  // namespace troupe
