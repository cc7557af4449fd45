// Each rank talks to its two neighbours only. A block is reduced on one lap that ends at its owner, and
// spread on a lap that starts there: p-1 steps a lap, each of a p-th of the data. With a root, the lap is a
// chain.
#include "algorithms/planners.hpp"

namespace troupe {
namespace {

// A step waits for the one before it on the neighbour, so only a burst keeps the link busy meanwhile.
constexpr int burst = 4;

// This rank's step in reducing `block`, `hops` after the rank that begins it.
Step reduce_step(const Role& role, int block, int hops) {
  // The first hop carries plain elements: there is nothing to accumulate yet.
  const auto link = [](int rank, int hop) { return hop == 0 ? peer(rank) : partial(rank); };
  Step step{block, {input}, {hops == role.size - 1 ? output : link(role.ahead(1), hops)}};
  if (hops > 0) step.sources = {link(role.ahead(-1), hops - 1), input};
  return step;
}

// This rank's step in spreading `block`, `hops` after its owner.
Step spread_step(const Role& role, int block, int hops) {
  Step step{block, {hops == 0 ? input : peer(role.ahead(-1))}, {output}};
  if (hops < role.size - 1) step.sinks.push_back(peer(role.ahead(1)));
  return step;
}

}  // namespace

Plan plan_ring(const Role& role) {
  const int after_root = role.ahead(-role.root);
  if (role.pattern == Pattern::broadcast) return {1, {spread_step(role, 0, after_root)}};
  if (role.pattern == Pattern::reduce)
    return {1, {reduce_step(role, 0, role.ahead(-role.root - 1))}, 1, true};

  Plan plan{role.size, {}, burst, reduces(role.pattern)};
  if (role.pattern != Pattern::all_gather) {
    for (int hops = 0; hops < role.size; ++hops)
      plan.steps.push_back(reduce_step(role, role.ahead(-hops - 1), hops));
  }
  if (role.pattern == Pattern::reduce_scatter) return plan;
  for (int hops = 0; hops < role.size; ++hops) {
    const Step spread = spread_step(role, role.ahead(-hops), hops);
    if (hops == 0 && role.pattern == Pattern::all_reduce) {
      plan.steps.back().sinks = spread.sinks;  // the last reduction starts the second lap
    } else {
      plan.steps.push_back(spread);
    }
  }
  return plan;
}

}  // namespace troupe
