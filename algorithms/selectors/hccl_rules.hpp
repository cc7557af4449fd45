// Imitates how HCCL, Huawei's collective library, chooses a broadcast algorithm, and maps HCCL's algorithm
// names to Troupe's. HCCL has separate rules for each "engine", the unit of an Ascend chip that runs the
// collective. TROUPE_ENGINE says whose rules Troupe follows; the broadcast itself is always Troupe's own.
#pragma once

#include <span>
#include <string_view>

#include "algorithms/selectors/registry.hpp"

namespace troupe {

/// One of HCCL's algorithm names, and the Troupe algorithm that runs for it, in the syntax of
/// `AlgorithmSpec::parse`.
struct HcclBroadcastName {
  std::string_view name;
  std::string_view spec;
};

std::span<const HcclBroadcastName> hccl_broadcast_names();
/// Returns null if `name` is not one of HCCL's names. Case, dashes and underscores are ignored.
const HcclBroadcastName* find_hccl_broadcast(std::string_view name);

/// A selector (a rule for choosing an algorithm; see registry.hpp) that applies the configured engine's rules
/// to the topology and the call's size. If none fits, ccu_ms falls back to ccu_sched, and ccu_sched and aiv
/// fall back to aicpu. The result has no algorithm if no rule fits at all, or for the default engine, `host`.
SelectorResult select_hccl_broadcast(const SelectionRequest& request);

}  // namespace troupe
