#pragma once

#include <string>
#include <string_view>

#include "algorithms/analysis/timeline.hpp"

namespace troupe::cli {

/// An SVG document with a lane for each rank: its own steps above, and its frames in flight below.
std::string draw(const Timeline& timeline, const Topology& topology, std::string_view title);

}  // namespace troupe::cli
