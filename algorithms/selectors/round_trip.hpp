// The selector that gives a call fewer hops when the job has measured a long round trip between its hosts. It
// starts from the cost model's choice, which ignores measurements, and replaces that only where it is safe.
#pragma once

#include <string>

#include "algorithms/selectors/registry.hpp"

namespace troupe {

inline constexpr std::string_view round_trip_selector = "round trip";

/// Returns why a measured round trip may not move the call from the algorithm `usual` to `other`, or an empty
/// string if it may.
std::string objection_to_change(const SelectionRequest& request, const AlgorithmSpec& usual,
                                const AlgorithmSpec& other);

/// Matches if some algorithm is faster than the usual one at the communicator's round trip, and there is no
/// objection to it.
SelectorResult select_for_round_trip(const SelectionRequest& request);

}  // namespace troupe
