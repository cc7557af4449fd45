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

}  // namespace troupe::cli
