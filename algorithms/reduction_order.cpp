#include "algorithms/reduction_order.hpp"

#include <algorithm>

namespace troupe {
namespace {

bool reduces_in_rank_order(const AlgorithmSpec& spec, Pattern pattern) {
  return spec.unsupported_reason(pattern, true).empty();
}

bool has_equal_groups(const Level& level) {
  const std::vector<int> sizes = level.sizes();
  return std::ranges::count(sizes, sizes[0]) == std::ssize(sizes);
}

// A mesh's owner reduces a block in one step only if its peers all send it equally many blocks. Otherwise one
// peer's frames may not fit its channel at once, and the scheduler then puts off that peer's contribution.
// The counts are equal if all groups are, or if each host has a fixed leader and only one tier lies above.
bool keeps_ring_order(const AlgorithmSpec& spec, const Topology& topology) {
  if (spec.combinator() == Combinator::flat) return true;
  const std::vector<const Algorithm*> parts = spec.parts();
  if (spec.combinator() != Combinator::sequence || parts.size() != 2) return false;
  const bool has_pods = std::ssize(topology.levels) > topology.host_level() + 2;
  return (parts[0] == &family::mesh_one_shot && !has_pods) ||
         std::ranges::all_of(topology.levels, has_equal_groups);
}

// Returns the spec with a ring in place of a last part that imitates one.
AlgorithmSpec with_real_rings(const AlgorithmSpec& spec, const Topology& topology) {
  std::vector<const Algorithm*> parts = spec.parts();
  if (parts.back() != &family::mesh_ring_order || !keeps_ring_order(spec, topology)) return spec;
  parts.back() = &family::ring;
  return {spec.combinator(), parts};
}

}  // namespace

bool have_same_order(const AlgorithmSpec& one, const AlgorithmSpec& other, Pattern pattern,
                     const Topology& topology, Commutativity commutativity) {
  if (reduces_in_rank_order(one, pattern) && reduces_in_rank_order(other, pattern)) return true;
  // The remaining pairs have the same brackets, but may swap operands.
  if (commutativity != Commutativity::exact) return one == other;
  // Two values can be bracketed in only one way.
  if (topology.ranks() <= 2) return true;
  return with_real_rings(one, topology) == with_real_rings(other, topology);
}

}  // namespace troupe
