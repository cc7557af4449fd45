// Base64 with the standard alphabet and padding, as base64(1) and jq use it.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace troupe::cli {

std::string to_base64(std::string_view bytes);

/// Skips line ends, and does not insist on the padding. Empty if the text is not base64.
std::optional<std::string> from_base64(std::string_view text);

}  // namespace troupe::cli
