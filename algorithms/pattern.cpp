#include "algorithms/pattern.hpp"

#include <fmt/format.h>

#include <vector>

#include "platform/text/quantity.hpp"

namespace troupe {

Pattern pattern_of(CallKind collective) {
  switch (collective) {
    case CallKind::barrier: return Pattern::barrier;
    case CallKind::broadcast:
    case CallKind::send:
    case CallKind::recv: return Pattern::broadcast;
    case CallKind::scan: return Pattern::scan;
    case CallKind::exclusive_scan: return Pattern::exclusive_scan;
    case CallKind::probe:
    case CallKind::matched_probe:
    case CallKind::shrink:
    case CallKind::channel:
    case CallKind::put:
    case CallKind::get:
    case CallKind::signal:
    case CallKind::wait: break;
    case CallKind::all_reduce: return Pattern::all_reduce;
    case CallKind::reduce: return Pattern::reduce;
    case CallKind::all_gather:
    case CallKind::all_gatherv:
    case CallKind::split:
    case CallKind::grow:
    case CallKind::gpu_setup:
    case CallKind::allocate: return Pattern::all_gather;
    case CallKind::gatherv: return Pattern::gatherv;
    case CallKind::gather: return Pattern::gather;
    case CallKind::reduce_scatter:
    case CallKind::reduce_scatterv: return Pattern::reduce_scatter;
    case CallKind::scatterv: return Pattern::scatterv;
    case CallKind::scatter: return Pattern::scatter;
    case CallKind::all_to_all:
    case CallKind::all_to_allv: return Pattern::all_to_all;
  }
  return Pattern::barrier;
}

std::string_view name_of(Pattern pattern) {
  auto collective = CallKind::barrier;
  while (pattern_of(collective) != pattern)
    collective = static_cast<CallKind>(static_cast<int>(collective) + 1);
  return name_of(collective);
}

CallKind find_collective(std::string_view name) {
  std::vector<std::string_view> names;
  for (int value = 0; value <= static_cast<int>(CallKind::all_to_allv); ++value) {
    const auto collective = static_cast<CallKind>(value);
    if (normalized_name(name) == normalized_name(name_of(collective))) return collective;
    names.push_back(name_of(collective));
  }
  throw Error(ErrorCode::invalid_argument,
              fmt::format("there is no collective \"{}\"; they are {}", name, fmt::join(names, ", ")));
}

}  // namespace troupe
