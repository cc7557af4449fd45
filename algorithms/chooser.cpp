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
    // The mesh in ring order is only there to replace a ring on a slow path. Otherwise the plain meshes do.
    const bool needless = spec.parts().back() == &mesh_ring_order && group.planned_round_trip() == 0;
    return needless || !spec.unsupported_reason(pattern, group.strict).empty();
  });
  return specs;
}

}  // namespace

const Cost& AlgorithmChooser::Model::cost(const AlgorithmSpec& spec, Pattern pattern,
                                          const PayloadSize& payload) {
  const std::size_t widening = payload.accumulator_bytes / payload.element_bytes;
  return costs.try_emplace({spec.id(), pattern, widening}, spec, pattern, widening, group).first->second;
}

AlgorithmChooser::Model& AlgorithmChooser::model_of(AssumedNetwork network) {
  if (network == AssumedNetwork::unmeasured && group_.planned_round_trip() == 0)
    network = AssumedNetwork::measured;
  if (const auto known = models_.find(network); known != models_.end()) return known->second;

  CommunicatorInfo assumed = group_;
  if (network == AssumedNetwork::unmeasured) assumed.round_trip = 0;
  if (network == AssumedNetwork::narrow) {
    constexpr double gigabit = 1e9 / 8;
    assumed.platform.network_bandwidth = std::min(assumed.platform.network_bandwidth, gigabit);
    assumed.platform.spine_bandwidth = std::min(assumed.platform.spine_bandwidth, gigabit);
  }
  return models_.emplace(network, Model{std::move(assumed)}).first->second;
}

double AlgorithmChooser::predict(const AlgorithmSpec& spec, Pattern pattern, const PayloadSize& payload,
                                 AssumedNetwork network) {
  Model& model = model_of(network);
  return model.cost(spec, pattern, payload).seconds(payload, model.group);
}

const PlanLayout& AlgorithmChooser::layout(const AlgorithmSpec& spec, Pattern pattern,
                                           const PayloadSize& payload) {
  return model_of(AssumedNetwork::measured).cost(spec, pattern, payload).layout();
}

std::vector<Candidate> AlgorithmChooser::candidates(Pattern pattern, const PayloadSize& payload,
                                                    AssumedNetwork network) {
  Model& model = model_of(network);
  std::vector<AlgorithmSpec>& specs = model.specs[pattern];
  if (specs.empty()) specs = candidate_specs(pattern, model.group);
  std::vector<Candidate> candidates;
  candidates.reserve(specs.size());
  const PayloadSize rounded = payload.rounded();
  for (const AlgorithmSpec& spec : specs) {
    if (payload.is_ordered() && !spec.keeps_operand_order(pattern)) continue;
    candidates.push_back({spec, model.cost(spec, pattern, payload).seconds(rounded, model.group)});
  }
  // Rounding to float makes equal costs tie even if they were summed in different orders.
  std::ranges::stable_sort(candidates, {},
                           [](const Candidate& each) { return static_cast<float>(each.seconds); });
  for (Candidate& each : candidates) each.seconds = predict(each.spec, pattern, payload, network);
  return candidates;
}

}  // namespace troupe
