// Checks that plans are correct and free of deadlock, by running them on symbolic values. Only tests use it.
#pragma once

#include <span>
#include <string>

#include "algorithms/algorithm_spec.hpp"
#include "algorithms/analysis/plan_simulator.hpp"

namespace troupe {

/// Builds every rank's plan for a call whose vector, or each rank's part, has `chunks` chunks. `params`
/// supplies the pattern, the root and `max_in_flight`; its other fields are overwritten.
PlannedCall make_planned_call(const AlgorithmSpec& spec, const Topology& topology, PlanParams params,
                              std::size_t chunks);

/// Runs the calls back to back, over channels that hold `depth` unread frames. Returns a description of the
/// first flaw, or an empty string if all of these hold:
/// - All ranks finish, and every frame is read by the step that it is meant for.
/// - Every output holds each contribution exactly once, is rounded once, and is reduced in the same order on
///   every rank.
/// - Nothing is overwritten before it is read, either in scratch space or when input and output are the same
///   buffer.
/// - No rank leaves a barrier before all have entered it.
/// - If `strict`, every reduction goes from left to right in rank order.
std::string find_flaw(std::span<const PlannedCall> calls, std::size_t depth, bool strict = false);

}  // namespace troupe
