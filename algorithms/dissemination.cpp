// A barrier in ceil(log2 p) steps: signal the rank 2^k ahead, and wait for the one 2^k behind.
#include "algorithms/planners.hpp"

namespace troupe {

Plan plan_dissemination(const Role& role) {
  Plan plan;
  for (int distance = 1; distance < role.size; distance *= 2) {
    plan.steps.push_back({0, {}, {peer(role.ahead(distance))}});
    plan.steps.push_back({0, {peer(role.ahead(-distance))}, {}});
  }
  return plan;
}

}  // namespace troupe
