// Keeps text from a user's file or another process from acting on the terminal that shows it.
#pragma once

#include <string>
#include <string_view>

namespace troupe {

/// Spells out the characters that a terminal would obey instead of showing, as in \u001b, and the bytes that
/// are not UTF-8, as in \xff.
std::string printable(std::string_view text);

bool has_control_character(std::string_view text);

}  // namespace troupe
