// Text formatting that several commands share: plurals, lists of ranks, rates and aligned tables.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "platform/text/printable.hpp"

namespace troupe::cli {

/// Returns the count and the noun, with an "s" if needed: "1 queue", "2 queues".
std::string counted(std::uint64_t count, std::string_view noun);

/// Formats sorted numbers as ranges, such as "0-5, 8".
std::string format_ranges(const std::vector<int>& ranks);
/// Formats sorted ranks as "rank 2" or "ranks 0-5, 8".
std::string rank_list(const std::vector<int>& ranks);

/// Formats a rate in the unit that network cards are sold in, such as "940 Mbit/s".
std::string format_bit_rate(double bits_per_second);

/// Cuts text short that is longer than any name or address, so that one rank's answer cannot widen a table.
/// Empty text becomes "-".
std::string clipped(const std::string& text, std::size_t max_length = 48);

using TableRow = std::vector<std::string>;

/// Lays `rows` out in columns, and escapes unprintable characters. All rows must have the same number of
/// cells. The first `left_columns` columns are aligned left, and the others right. The last column is free
/// text, and is not padded. The result starts with two newlines, so that an empty line precedes the table,
/// and does not end in one.
std::string format_table(std::vector<TableRow> rows, std::size_t left_columns);

}  // namespace troupe::cli
