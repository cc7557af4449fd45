// Proves plans right by running them on symbols.
#pragma once

#include <span>
#include <string>

#include "algorithms/recipe.hpp"
#include "algorithms/rehearsal.hpp"

namespace troupe {

/// Every rank's plan for a call that has `chunks` chunks in all, or in each rank's part.
/// `role` gives the pattern, the root and the window.
Scene make_scene(const Recipe& recipe, const Topology& topology, Role role, std::size_t chunks);

/// Runs the calls back to back with `depth` credits a channel. Gives the first flaw, or nothing if:
/// - all ranks finish, and every frame is read by the step that it is meant for;
/// - every output holds each contribution exactly once, rounded once, and reduced alike on every rank;
/// - nothing is overwritten before it is read, in scratch or with input and output in one buffer;
/// - no rank leaves a barrier before all have entered it;
/// - if `strict`, every reduction is a left fold in rank order.
std::string find_flaw(std::span<const Scene> scenes, std::size_t depth, bool strict = false);

}  // namespace troupe
