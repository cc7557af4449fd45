// Finds the valid name that a user probably meant, for "did you mean" hints in error messages.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>

namespace troupe {

/// Returns how many insertions, deletions, substitutions and swaps of adjacent characters turn `from` into
/// `to`.
std::size_t edit_distance(std::string_view from, std::string_view to);

/// Returns the choice that is most like `word`, or an empty string if none is close. Case, dashes and
/// underscores are ignored.
std::string_view closest_spelling(std::string_view word, std::span<const std::string_view> choices);

}  // namespace troupe
