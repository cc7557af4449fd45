// What someone may have meant to write.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>

namespace troupe {

/// The number of letters to add, drop, change or swap with a neighbour.
std::size_t edit_distance(std::string_view from, std::string_view to);

/// Empty if none is near.
std::string_view closest_spelling(std::string_view word, std::span<const std::string_view> choices);

}  // namespace troupe
