// The ids that tell apart the communicators which share one network. Each way of making a communicator has
// ids of its own, so that two of different origins can never collide.
#pragma once

#include <cstdint>

#include "messages/hash.hpp"

namespace troupe {

/// The id of the communicator whose join made the network.
inline constexpr std::uint64_t first_communicator = 0;

/// The id of a communicator that a split or a shrink makes. It is odd. The seed is hashed, so that
/// communicators with different parents do not get the same id.
inline std::uint64_t derived_communicator_id(std::uint64_t seed) { return mix64(seed) | 1; }

/// The id of a communicator that a later join adds to the network. It is even, and not 0.
inline std::uint64_t joined_communicator_id(std::uint64_t random) { return random << 2 | 2; }
inline bool is_joined_communicator(std::uint64_t id) { return id % 4 == 2; }

}  // namespace troupe
