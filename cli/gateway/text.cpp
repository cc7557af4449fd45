#include "cli/gateway/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

namespace troupe::cli {
namespace {

// Controls, line separators, and those that reverse the text after them.
bool is_obeyed(std::uint32_t point) {
  return point < 0x20 || (point >= 0x7f && point <= 0x9f) || (point >= 0x2028 && point <= 0x202e) ||
         (point >= 0x2066 && point <= 0x2069);
}

// In terminal columns, which fmt reveals by how much it pads.
std::size_t width_of(const std::string& text) {
  return 2 * text.size() - fmt::formatted_size("{:{}}", text, text.size());
}

}  // namespace

std::string printable(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const auto lead = static_cast<std::uint8_t>(text[0]);
    const int ones = std::countl_one(lead);
    const std::string_view character = text.substr(0, std::clamp(ones, 1, 4));
    std::uint32_t point = lead & (0x7fU >> ones);
    for (const char next : character.substr(1)) point = point << 6U | (next & 0x3fU);
    shown += is_obeyed(point) ? fmt::format("\\u{:04x}", point) : character;
    text.remove_prefix(character.size());
  }
  return shown;
}

std::string counted(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string align(std::vector<Cells> rows, std::size_t words) {
  std::vector<std::size_t> widths(rows[0].size());
  for (Cells& row : rows) {
    for (std::size_t column = 0; column < row.size(); ++column) {
      row[column] = printable(row[column]);
      widths[column] = std::max(widths[column], width_of(row[column]));
    }
  }
  std::string text = "\n";
  for (const Cells& row : rows) {
    text += '\n';
    for (std::size_t column = 0; column + 1 < row.size(); ++column) {
      const std::string padding(widths[column] - width_of(row[column]), ' ');
      text += (column == 0 ? "" : "  ") + (column < words ? row[column] + padding : padding + row[column]);
    }
    if (!row.back().empty()) text += "  " + row.back();
    text.erase(text.find_last_not_of(' ') + 1);
  }
  return text;
}

}  // namespace troupe::cli
