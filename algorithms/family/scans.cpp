// The plans for inclusive and exclusive scans. In all of them data flows only to higher ranks, and the left
// operand comes from the lower ranks. A rank writes its output only after it has sent its input, so they work
// in place. No plan reads the output, in which a 16-bit float has already been rounded.
#include "algorithms/family/algorithm.hpp"

namespace troupe::family {

// One hop: each rank sends its input to every higher rank.
Plan direct_scan(const PlanParams& params) {
  Plan plan;
  plan.layout = {.peers = params.size};
  plan.hop_levels.resize(1);
  Operands higher;
  for (int rank = params.rank + 1; rank < params.size; ++rank) higher.push_back(peer(rank));
  if (!higher.empty()) plan.add({}, Operands{input}, higher);
  Operands prefix = params.in_rank_order();
  prefix.resize(params.pattern == Pattern::scan ? params.rank + 1 : params.rank);
  if (!prefix.empty()) plan.add({}, prefix, Operands{output});
  return plan;
}

// Each rank adds its input to the running total and passes that on, so it sends the vector only once. The
// chunks follow each other down the chain.
Plan chain_scan(const PlanParams& params) {
  const int rank = params.rank;
  const bool is_inclusive = params.pattern == Pattern::scan;
  const bool is_last = rank + 1 == params.size;
  Plan plan;
  plan.layout = {.peers = 2, .relayed = is_inclusive ? 0 : 1, .has_partials = params.size > 2};
  plan.hop_levels.resize(params.size - 1);
  // Rank 0 sends plain elements, and the later ranks send accumulators.
  const Operand previous = peer(rank - 1, rank > 1);
  const Operand next = peer(rank + 1, rank > 0);
  const Step receiving{.hop = rank > 0 ? rank - 1 : 0};
  const Step sending{.hop = rank};

  if (is_inclusive) {
    const Operands sources = rank == 0 ? Operands{input} : Operands{previous, input};
    plan.add(is_last ? receiving : sending, sources, is_last ? Operands{output} : Operands{next, output});
  } else if (rank == 0) {
    if (!is_last) plan.add(sending, {input}, {next});
  } else if (is_last) {
    plan.add(receiving, {previous}, {output});
  } else {
    // Two steps need the incoming total, and a frame can be read only once.
    const Operand total = scratch(0, previous.partial);
    plan.scratch_cells = 1;
    plan.add(receiving, {previous}, {total});
    plan.add(sending, {total, input}, {next});
    plan.add(sending, {total}, {output});
  }
  return plan;
}

// Hillis and Steele's scan: at hop k, each rank sends its running total to the rank 2^k ahead. An exclusive
// scan first moves every input one rank up, and is then an inclusive scan of the ranks from 1.
Plan doubling_scan(const PlanParams& params) {
  const int rank = params.rank;
  const int shift = params.pattern == Pattern::scan ? 0 : 1;
  Plan plan;
  if (params.size == shift) return plan;
  plan.hop_levels.resize(shift + ceil_log2(params.size - shift));
  plan.layout = {.peers = 2 * ceil_log2(params.size), .relayed = 1 + shift, .has_partials = true};
  if (shift > 0 && rank + 1 < params.size) plan.add({}, {input}, {peer(rank + 1)});
  if (rank < shift) return plan;

  plan.scratch_cells = 1 + shift;
  const int position = rank - shift;
  Operand total = input;
  if (shift > 0) {
    total = scratch(1);
    plan.add({}, {peer(rank - 1)}, {total});
  }
  if (position == 0 && shift > 0) plan.add({}, {total}, {output});
  for (int distance = 1, hop = shift; distance < params.size - shift; distance *= 2, ++hop) {
    if (rank + distance < params.size)
      plan.add({.hop = hop}, {total}, {peer(rank + distance, total.partial)});
    if (position < distance) continue;
    const Operand lower = peer(rank - distance, distance > 1 && position > distance);
    const bool is_finished = position < 2 * distance;
    Operands sinks;
    if (is_finished) sinks.push_back(output);
    if (!is_finished || rank + 2 * distance < params.size) sinks.push_back(scratch(0, true));
    plan.add({.hop = hop}, Operands{lower, total}, sinks);
    total = scratch(0, true);
  }
  if (rank == 0) plan.add({}, {input}, {output});
  return plan;
}

}  // namespace troupe::family
