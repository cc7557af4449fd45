#include "algorithms/chooser.hpp"

#include <algorithm>

namespace troupe {
namespace {

bool has_hierarchy(const Topology& topology) {
  return std::ranges::any_of(topology.levels, [&](const Level& level) {
    return level.groups() > 1 && level.groups() < topology.ranks();
  });
}

// Lists each algorithm by itself. If the topology has several levels, also lists each one running between
// hosts, with a mesh or NHR inside the hosts.
std::vector<AlgorithmSpec> candidate_specs(Pattern pattern, const CommunicatorInfo& group) {
  using namespace family;
  std::vector<AlgorithmSpec> specs;
  for (const Algorithm* algorithm : algorithms()) specs.emplace_back(*algorithm);
  if (has_hierarchy(group.topology)) {
    const Algorithm* const mesh = mesh_two_shot.supports(pattern) ? &mesh_two_shot : &mesh_one_shot;
    const Algorithm* const inner =
        group.topology.wiring.fabric == Fabric::clos && nhr.supports(pattern) ? &nhr : mesh;
    for (const Algorithm* outer : algorithms()) {
      specs.emplace_back(Combinator::sequence, std::vector{inner, outer});
      if (inner != &mesh_one_shot)
        specs.emplace_back(Combinator::sequence, std::vector{&mesh_one_shot, outer});
    }
    for (const Algorithm* outer : {&ring, &nhr})
      specs.emplace_back(Combinator::parallel, std::vector{inner, outer});
  }
  std::erase_if(specs, [&](const AlgorithmSpec& spec) {
    return !spec.unsupported_reason(pattern, group.strict).empty();
  });
  return specs;
}

}  // namespace

double AlgorithmChooser::predict(const AlgorithmSpec& spec, Pattern pattern, const PayloadSize& payload) {
  const std::size_t widening = payload.accumulator_bytes / payload.element_bytes;
  const auto known = costs_.try_emplace({spec.id(), pattern, widening}, spec, pattern, widening, group_);
  return known.first->second.seconds(payload, group_);
}

std::vector<Candidate> AlgorithmChooser::candidates(Pattern pattern, const PayloadSize& payload) {
  std::vector<AlgorithmSpec>& specs = specs_[pattern];
  if (specs.empty()) specs = candidate_specs(pattern, group_);
  std::vector<Candidate> candidates;
  candidates.reserve(specs.size());
  for (const AlgorithmSpec& spec : specs) candidates.push_back({spec, predict(spec, pattern, payload)});
  // Rounding to float makes equal costs tie even if they were summed in different orders.
  std::ranges::stable_sort(candidates, {},
                           [](const Candidate& each) { return static_cast<float>(each.seconds); });
  return candidates;
}

}  // namespace troupe
