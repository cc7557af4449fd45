// The control links: to the ranks 2^k ahead and behind. A fault crosses them in O(log p) hops.
#pragma once

#include "actors/rank/ports.hpp"

namespace troupe {

void open_overlay(Ports& ports);

/// The neighbours that have yet to answer.
std::vector<int> silent_neighbours(const Ports& ports);

/// Links to the next rank that has not left, so that those who stay remain connected. False if there is none.
bool repair_overlay(Ports& ports);

}  // namespace troupe
