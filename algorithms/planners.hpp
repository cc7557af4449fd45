// One function an algorithm, each in the file of its name.
#pragma once

#include "algorithms/plan.hpp"

namespace troupe {

Plan plan_dissemination(const Role& role);
Plan plan_mesh_one_shot(const Role& role);
Plan plan_mesh_two_shot(const Role& role);
Plan plan_ring(const Role& role);

}  // namespace troupe
