// Names and numbers, as the gateway's commands show them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace troupe::cli {

/// Spells out, as in \u001b, the characters that a terminal would obey instead of showing.
std::string printable(std::string_view text);

/// "1 queue", "2 queues".
std::string counted(std::uint64_t count, std::string_view noun);

}  // namespace troupe::cli
