#include "cli/text.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace troupe::cli {
namespace {

// Returns the width in terminal columns, which for UTF-8 is not the number of bytes. fmt computes that width
// when it pads, so the amount of padding reveals it.
std::size_t width_of(const std::string& text) {
  return 2 * text.size() - fmt::formatted_size("{:{}}", text, text.size());
}

}  // namespace

std::string counted(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string format_ranges(const std::vector<int>& ranks) {
  std::vector<std::string> runs;
  for (std::size_t first = 0, last = 0; first < ranks.size(); first = ++last) {
    while (last + 1 < ranks.size() && ranks[last + 1] == ranks[last] + 1) ++last;
    runs.push_back(first == last ? std::to_string(ranks[first])
                                 : fmt::format("{}-{}", ranks[first], ranks[last]));
  }
  return fmt::to_string(fmt::join(runs, ", "));
}

std::string rank_list(const std::vector<int>& ranks) {
  return (ranks.size() == 1 ? "rank " : "ranks ") + format_ranges(ranks);
}

std::string format_bit_rate(double bits_per_second) {
  if (bits_per_second >= 999.5e6) return fmt::format("{:.3g} Gbit/s", bits_per_second / 1e9);
  if (bits_per_second >= 999.5e3) return fmt::format("{:.3g} Mbit/s", bits_per_second / 1e6);
  return fmt::format("{:.3g} kbit/s", bits_per_second / 1e3);
}

std::string clipped(const std::string& text, std::size_t max_length) {
  if (text.empty()) return "-";
  return text.size() > max_length ? text.substr(0, max_length) + "..." : text;
}

std::string format_table(std::vector<TableRow> rows, std::size_t left_columns) {
  std::vector<std::size_t> widths(rows[0].size());
  for (TableRow& row : rows) {
    for (std::size_t column = 0; column < row.size(); ++column) {
      row[column] = printable(row[column]);
      widths[column] = std::max(widths[column], width_of(row[column]));
    }
  }
  std::string text = "\n";
  for (const TableRow& row : rows) {
    text += '\n';
    for (std::size_t column = 0; column + 1 < row.size(); ++column) {
      const std::string padding(widths[column] - width_of(row[column]), ' ');
      text +=
          (column == 0 ? "" : "  ") + (column < left_columns ? row[column] + padding : padding + row[column]);
    }
    if (!row.back().empty()) text += "  " + row.back();
    text.erase(text.find_last_not_of(' ') + 1);
  }
  return text;
}

}  // namespace troupe::cli
