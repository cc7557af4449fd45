// Proves plans right by running them on symbols.
#pragma once

#include <span>
#include <string>

#include "algorithms/algorithm_spec.hpp"
#include "algorithms/analysis/plan_simulator.hpp"

namespace troupe {

/// Every rank's plan for a call that has `chunks` chunks in all, or in each rank's part.
/// `params` gives the pattern, the root and the window.
PlannedCall make_planned_call(const AlgorithmSpec& spec, const Topology& topology, PlanParams params,
                              std::size_t chunks);

/// Runs the calls back to back with `depth` credits a channel. Gives the first flaw, or nothing if:
/// - all ranks finish, and every frame is read by the step that it is meant for;
/// - every output holds each contribution exactly once, rounded once, and reduced alike on every rank;
/// - nothing is overwritten before it is read, in scratch or with input and output in one buffer;
/// - no rank leaves a barrier before all have entered it;
/// - if `strict`, every reduction is a left fold in rank order.
std::string find_flaw(std::span<const PlannedCall> calls, std::size_t depth, bool strict = false);

}  // namespace troupe
