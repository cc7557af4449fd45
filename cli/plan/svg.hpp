// Draws the simulated timeline of a collective, for `troupe plan --svg`. A `Timeline` says when each rank
// would copy, reduce and send, and the `Topology` says which ranks share a host.
#pragma once

#include <string>
#include <string_view>

#include "algorithms/analysis/timeline.hpp"

namespace troupe::cli {

/// Returns an SVG document with time running to the right, and a horizontal band for each rank. A band has
/// three rows: the rank's copies and reductions, its sends within its host, and its sends to other hosts.
/// `title` is plain text, which is escaped for XML.
std::string draw_timeline(const Timeline& timeline, const Topology& topology, std::string_view title);

}  // namespace troupe::cli
