// Imitates how HCCL, Huawei's collective library, chooses a broadcast algorithm on each of its engines, and
// maps HCCL's algorithm names to Troupe's.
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

/// The selector that applies the rules of the configured engine, and then of its fallback engines. It never
/// matches for the default engine, `host`.
SelectorResult select_hccl_broadcast(const SelectionRequest& request);

}  // namespace troupe
