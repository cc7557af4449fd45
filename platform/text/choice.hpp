// Reads a value that must be one of a few names, for variables and command-line options alike.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include "messages/enum_names.hpp"

namespace troupe {

/// Throws `invalid_argument` with the text: SOURCE is "TEXT", but must be EXPECTED.
[[noreturn]] void refuse_value(std::string_view source, std::string_view text, std::string_view expected);

/// The index of `text` in `names`, ignoring case, blanks, dashes and underscores. If there is no match, the
/// error names `source` (the variable or option that held the text) and lists the names.
std::size_t parse_choice(std::string_view source, std::string_view text,
                         std::span<const std::string_view> names);

/// The enumerator that `text` names, matched as in `parse_choice`.
template <class Enum>
Enum parse_enum(std::string_view source, std::string_view text) {
  return static_cast<Enum>(parse_choice(source, text, enum_names<Enum>));
}

}  // namespace troupe
