// Checks that plans are correct and free of deadlock, by running them on symbolic values. Only tests use it.
//
// A plan (plan.hpp) is one rank's list of steps for a collective. Steps move the data in pieces called
// chunks. A chunk that is sent to another rank is a frame, and a channel is the FIFO queue of frames between
// two ranks.
#pragma once

#include <span>
#include <string>

#include "algorithms/algorithm_spec.hpp"
#include "algorithms/analysis/overlap_simulator.hpp"

namespace troupe {

/// Builds every rank's plan for one call. `chunks` is the call's size in chunks: that of the whole vector or,
/// in a collective such as all_gather, of each rank's share. Only `pattern`, `root` and `max_in_flight` are
/// read from `params`. If the call `overlaps` with others, its plans are not pipelined.
PlannedCall make_planned_call(const AlgorithmSpec& spec, const Topology& topology, PlanParams params,
                              std::size_t chunks, bool overlaps = false);

/// Runs the calls back to back, over channels that hold `depth` unread frames. Returns a description of the
/// first flaw, or an empty string if all of these hold:
/// - All ranks finish, and every frame is read by the step that it is meant for.
/// - Every output holds each contribution exactly once, is rounded once, and is reduced in the same order on
///   every rank. A scan's output holds only those of the ranks up to its own.
/// - If the call `keeps_operand_order`, every left operand comes from the ranks just below the right one's.
/// - Nothing is overwritten before it is read, either in scratch space or when input and output are the same
///   buffer.
/// - No rank leaves a barrier before all have entered it.
/// - If `strict`, every reduction goes from left to right in rank order.
std::string find_flaw(std::span<const PlannedCall> calls, std::size_t depth, bool strict = false);
/// The same for calls that overlap, in one random order of their steps.
std::string find_flaw(std::span<const PlannedCall> calls, const OverlapModel& model, bool strict = false);

/// A hash of the order in which a call without flaws combines the contributions to each chunk of its outputs.
/// Two plans with equal hashes give the same bits.
std::uint64_t reduction_order(const PlannedCall& call);

}  // namespace troupe
