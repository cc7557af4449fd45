#pragma once

#include "transport/link.hpp"
#include "transport/sim/pipe.hpp"

namespace troupe::sim {

/// Whose habits a link has.
enum class Medium : std::uint8_t {
  /// Credit goes back with each flush, payloads roam through their slots, and windows are mapped.
  memory,
  /// Credit goes alone only when half is owed, or after a while.
  socket,
};

std::shared_ptr<Link> make_link(std::shared_ptr<Pipe> pipe, Geometry geometry, Medium medium);

}  // namespace troupe::sim
