// Base64 with the standard alphabet and padding, as base64(1) and jq use it.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace troupe::cli {

std::string to_base64(std::string_view bytes);

/// Decodes `text`, ignoring line breaks and accepting missing padding. Returns nothing if the text is not
/// valid base64.
std::optional<std::string> from_base64(std::string_view text);

}  // namespace troupe::cli
