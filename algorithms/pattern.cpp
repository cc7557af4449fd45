#include "algorithms/pattern.hpp"

#include <fmt/format.h>

#include <vector>

#include "platform/quantity.hpp"

namespace troupe {

Pattern pattern_of(Collective collective) {
  switch (collective) {
    case Collective::barrier: return Pattern::barrier;
    case Collective::broadcast:
    case Collective::send:
    case Collective::recv: return Pattern::broadcast;
    case Collective::shrink:
    case Collective::channel:
    case Collective::put:
    case Collective::get:
    case Collective::signal:
    case Collective::wait: break;
    case Collective::all_reduce: return Pattern::all_reduce;
    case Collective::reduce: return Pattern::reduce;
    case Collective::all_gather:
    case Collective::all_gatherv:
    case Collective::split:
    case Collective::grow:
    case Collective::allocate: return Pattern::all_gather;
    case Collective::gather: return Pattern::gather;
    case Collective::reduce_scatter:
    case Collective::reduce_scatterv: return Pattern::reduce_scatter;
    case Collective::scatter: return Pattern::scatter;
    case Collective::all_to_all:
    case Collective::all_to_allv: return Pattern::all_to_all;
  }
  return Pattern::barrier;
}

std::string_view name_of(Pattern pattern) {
  auto collective = Collective::barrier;
  while (pattern_of(collective) != pattern)
    collective = static_cast<Collective>(static_cast<int>(collective) + 1);
  return name_of(collective);
}

Pattern find_pattern(std::string_view name) {
  std::vector<std::string_view> names;
  for (int value = 0; value <= static_cast<int>(Collective::all_to_allv); ++value) {
    const auto collective = static_cast<Collective>(value);
    if (simplified(name) == simplified(name_of(collective))) return pattern_of(collective);
    names.push_back(name_of(collective));
  }
  throw Error(ErrorCode::invalid_argument,
              fmt::format("there is no collective \"{}\"; they are {}", name, fmt::join(names, ", ")));
}

}  // namespace troupe
