// The overlay is the sparse graph of control links that carries heartbeats and news of failures. Each rank
// links to its neighbours: the ranks 1, 2, 4, 8... ahead of it and behind it, wrapping round. So among p
// ranks, each has O(log p) links, and a fault reaches all in O(log p) hops.
#pragma once

#include "actors/rank/ports.hpp"

namespace troupe {

/// Starts to connect the control links to this rank's neighbours.
void open_overlay(Ports& ports);

/// The neighbours that have not yet answered on their control links, in rising order.
std::vector<int> silent_neighbours(const Ports& ports);

/// Opens a control link to the next rank that has not left, so that the remaining ranks stay connected when
/// their neighbours leave. Returns false if every other rank has left.
bool repair_overlay(Ports& ports);

}  // namespace troupe
