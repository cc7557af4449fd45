// A message as one line of JSON, which `get --json` prints and `put --json` reads.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <troupe/message.hpp>

#include "cli/queue/format.hpp"

namespace troupe::cli {

/// Escapes can double a payload's size. Base64 adds less.
inline constexpr std::size_t max_json_line_bytes = 2 * most_message_bytes + (64U << 10);

/// Without a newline.
std::string to_json_line(const Message& message);

/// Gives the payload, and sets the fields of `metadata` that the line has. Throws an invalid_argument error.
std::string from_json_line(std::string_view line, Metadata& metadata);

}  // namespace troupe::cli
