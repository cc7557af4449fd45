// HCCL's rules for choosing a broadcast on each of its engines, and the plans that its names stand for here.
#pragma once

#include <span>
#include <string_view>

#include "algorithms/selectors/registry.hpp"

namespace troupe {

struct UpstreamName {
  std::string_view name;
  std::string_view recipe;
};

std::span<const UpstreamName> upstream_names();
/// Null if it is none of them.
const UpstreamName* find_upstream(std::string_view name);

Answer select_upstream_broadcast(const Question& question);

}  // namespace troupe
