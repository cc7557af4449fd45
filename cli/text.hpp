// Names and numbers, as the commands for jobs and gateways show them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "platform/text/printable.hpp"

namespace troupe::cli {

/// "1 queue", "2 queues".
std::string counted(std::uint64_t count, std::string_view noun);

using TableRow = std::vector<std::string>;

/// A table, after an empty line. The first `words` columns align left, and the numbers after them right. The
/// last holds remarks.
std::string format_table(std::vector<TableRow> rows, std::size_t words);

}  // namespace troupe::cli
