// HCCL's rules for choosing a broadcast on each of its engines, and the plans that its names stand for here.
#pragma once

#include <span>
#include <string_view>

#include "algorithms/selectors/registry.hpp"

namespace troupe {

struct HcclBroadcastName {
  std::string_view name;
  std::string_view spec;
};

std::span<const HcclBroadcastName> hccl_broadcast_names();
/// Null if it is none of them.
const HcclBroadcastName* find_hccl_broadcast(std::string_view name);

SelectorResult select_hccl_broadcast(const SelectionRequest& request);

}  // namespace troupe
