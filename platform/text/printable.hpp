// Makes untrusted text, such as a name from a file or another process, safe to show on a terminal.
#pragma once

#include <string>
#include <string_view>

namespace troupe {

/// Returns `text` with control and text-direction characters escaped, as in \u001b, and with bytes that are
/// not UTF-8 escaped, as in \xff.
std::string printable(std::string_view text);

/// True if the UTF-8 text contains a C0 or C1 control character, or DEL.
bool has_control_character(std::string_view text);

}  // namespace troupe
