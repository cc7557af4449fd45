// The overlay is the sparse graph of connections, called control links, that carries heartbeats and news of
// failures among a communicator's ranks. Each rank links to its neighbours: the ranks 1, 2, 4, 8... ahead of
// it and behind it, wrapping round. So among p ranks, each has O(log p) links, and news needs only O(log p)
// hops.
//
// The rank actor calls these functions with `ports`, its table of connections.
#pragma once

#include "actors/rank/ports.hpp"

namespace troupe {

/// Starts to connect the control links to this rank's neighbours.
void open_overlay(Ports& ports);

/// The neighbours from which nothing has arrived yet, in rising order. A rank has joined once there are none.
std::vector<int> unanswered_neighbours(const Ports& ports);

/// Keeps the remaining ranks connected when their neighbours leave. It tries the ranks 1, 2, 3... ahead,
/// skips those whose control links have ended, and opens a link to the next if there is none yet. Call it
/// periodically, since a new link may fail too. Returns false if the links to all other ranks have ended.
bool repair_overlay(Ports& ports);

}  // namespace troupe
