#pragma once

#include "algorithms/recipe.hpp"
#include "platform/topology.hpp"

namespace troupe {

/// One rank's plan. The recipe must fit the role's pattern.
Plan make_plan(const Recipe& recipe, const Topology& topology, const Role& role);

}  // namespace troupe
