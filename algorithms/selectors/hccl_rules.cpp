#include "algorithms/selectors/hccl_rules.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "algorithms/chooser.hpp"

namespace troupe {
namespace {

constexpr std::array names{
    HcclBroadcastName{"CcuBroadcastMesh1D", "mesh_one_shot"},
    HcclBroadcastName{"CcuBroadcastMesh1DMem2Mem", "mesh_two_shot"},
    HcclBroadcastName{"CcuBroadcastParallelMesh1DNHRUBX", "parallel(mesh_two_shot,nhr)"},
    HcclBroadcastName{"CcuBroadcastNHR1DMem2Mem", "nhr"},
    HcclBroadcastName{"CcuBroadcastParallelMesh1DNHR", "parallel(mesh_two_shot,nhr)"},
    HcclBroadcastName{"InsBroadcastMesh1DTwoShot", "mesh_two_shot"},
    HcclBroadcastName{"InsBroadcastParallelMesh1DNHRPcie", "parallel(mesh_two_shot,nhr)"},
    HcclBroadcastName{"InsBroadcastParallelMesh1DNHRUBX", "parallel(mesh_two_shot,nhr)"},
    HcclBroadcastName{"InsBroadcastNHR", "nhr"},
    HcclBroadcastName{"InsBroadcastParallelNHRNHRUboe", "parallel(nhr,nhr)"},
    HcclBroadcastName{"InsBroadcastParallelMesh1DNHR", "parallel(mesh_two_shot,nhr)"},
    HcclBroadcastName{"AivBroadcastMesh1D", "mesh_one_shot"},
    HcclBroadcastName{"InsBroadcastSequenceMeshNhrDPU", "sequence(mesh_two_shot,nhr)"},
};

struct Rule {
  BroadcastEngine engine;
  bool fits;
  std::string_view condition;
  std::string_view name;
};

bool suits_aiv(const CommunicatorInfo& group, std::size_t bytes) {
  return group.size() <= 256 && static_cast<double>(bytes) <= 16 * group.platform.staging_bytes;
}

// Within an engine, the first rule that fits decides. Levels are counted from the host up, as HCCL does.
auto rules_for(const SelectionRequest& request) {
  const CommunicatorInfo& group = request.chooser.group();
  const Topology& topology = group.topology;
  const Wiring& wiring = topology.wiring;
  const int lowest = topology.host_level();
  const int levels = static_cast<int>(topology.levels.size()) - lowest;
  const bool one = levels == 1;
  const bool mesh = wiring.fabric == Fabric::mesh;
  const bool clos = wiring.fabric == Fabric::clos;
  const bool mesh_clos = wiring.fabric == Fabric::mesh_clos;
  const bool fully_meshed = mesh_clos && wiring.fully_meshed;
  const bool one_die_mesh = mesh && !wiring.two_die;
  const bool solo = topology.hosts() == topology.ranks();
  const bool solo_pods = levels == 3 && topology.levels[lowest + 1].groups() == topology.ranks();
  const bool small = suits_aiv(group, request.bytes());

  using enum BroadcastEngine;
  // clang-format off
  return std::to_array<Rule>({
      {ccu_ms,    one && (one_die_mesh || fully_meshed),  "one level that is a one-die mesh or fully meshed",
       "CcuBroadcastMesh1D"},
      {ccu_sched, one && (one_die_mesh || fully_meshed),  "one level that is a one-die mesh or fully meshed",
       "CcuBroadcastMesh1DMem2Mem"},
      {ccu_sched, one && mesh_clos && !wiring.pcie_mixed, "one level of mesh-clos without PCIe",
       "CcuBroadcastParallelMesh1DNHRUBX"},
      {ccu_sched, !one && mesh && solo,                   "several levels of mesh with one rank a host",
       "CcuBroadcastNHR1DMem2Mem"},
      {ccu_sched, !one && one_die_mesh,                   "several levels over a one-die mesh",
       "CcuBroadcastParallelMesh1DNHR"},
      {aicpu,     one && (mesh || fully_meshed),          "one level that is a mesh or fully meshed",
       "InsBroadcastMesh1DTwoShot"},
      {aicpu,     one && mesh_clos && wiring.pcie_mixed,  "one level of mesh-clos with PCIe",
       "InsBroadcastParallelMesh1DNHRPcie"},
      {aicpu,     one && mesh_clos,                       "one level of mesh-clos",
       "InsBroadcastParallelMesh1DNHRUBX"},
      {aicpu,     one && clos,                            "one level of clos",
       "InsBroadcastNHR"},
      {aicpu,     solo_pods,                              "three levels with one rank a pod",
       "InsBroadcastNHR"},
      {aicpu,     levels == 3,                            "three levels",
       "InsBroadcastParallelNHRNHRUboe"},
      {aicpu,     !one && (solo || clos),                 "several levels over clos or with one rank a host",
       "InsBroadcastNHR"},
      {aicpu,     !one && mesh,                           "several levels over a mesh",
       "InsBroadcastParallelMesh1DNHR"},
      {aiv,       small,                                  "at most 256 ranks and 16 staging buffers of data",
       "AivBroadcastMesh1D"},
      {dpu,       !one && (solo || mesh),                 "several levels over a mesh or with one rank a host",
       "InsBroadcastSequenceMeshNhrDPU"},
  });
  // clang-format on
}

// Returns the engine to try if `engine` has no matching rule, or `host` if there is none.
BroadcastEngine fallback_of(BroadcastEngine engine) {
  if (engine == BroadcastEngine::ccu_ms) return BroadcastEngine::ccu_sched;
  return engine == BroadcastEngine::ccu_sched || engine == BroadcastEngine::aiv ? BroadcastEngine::aicpu
                                                                                : BroadcastEngine::host;
}

}  // namespace

std::span<const HcclBroadcastName> hccl_broadcast_names() { return names; }

const HcclBroadcastName* find_hccl_broadcast(std::string_view name) {
  const auto* const found = std::ranges::find(
      names, normalized_name(name), [](const HcclBroadcastName& each) { return normalized_name(each.name); });
  return found == names.end() ? nullptr : found;
}

SelectorResult select_hccl_broadcast(const SelectionRequest& request) {
  const CommunicatorInfo& group = request.chooser.group();
  if (group.preferences.engine == BroadcastEngine::host) return {};
  const CountRange counts = request.counts_alike([&](std::size_t bytes) { return suits_aiv(group, bytes); });
  std::string explanation;
  for (BroadcastEngine engine = group.preferences.engine; engine != BroadcastEngine::host;
       engine = fallback_of(engine)) {
    if (!explanation.empty()) explanation += ". ";
    std::string needs;
    for (const Rule& rule : rules_for(request)) {
      if (rule.engine != engine) continue;
      if (rule.fits) {
        return {find_algorithm_spec(rule.name, Pattern::broadcast, false),
                fmt::format("{}{} matches {}", explanation, name_of(engine), rule.condition), rule.name,
                counts};
      }
      needs += fmt::format("{}{}", needs.empty() ? "" : ", or ", rule.condition);
    }
    explanation += fmt::format("{} has no match: it needs {}", name_of(engine), needs);
  }
  return {std::nullopt, explanation, {}, counts};
}

}  // namespace troupe
