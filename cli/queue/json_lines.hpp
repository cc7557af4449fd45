// Converts a gateway's message to and from one line of JSON, the format of `troupe queue get --json` and `put
// --json`.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <troupe/message.hpp>

#include "cli/queue/format.hpp"

namespace troupe::cli {

/// The longest line that a valid message needs. JSON escapes can double the size of a payload, and base64
/// adds less than that.
inline constexpr std::size_t max_json_line_bytes = 2 * most_message_bytes + (64U << 10);

/// Returns the JSON object for `message`, without a trailing newline.
std::string to_json_line(const Message& message);

/// Returns the payload, and overwrites those fields of `metadata` that the line gives. Throws an
/// invalid_argument error if the line is malformed.
std::string from_json_line(std::string_view line, Metadata& metadata);

}  // namespace troupe::cli
