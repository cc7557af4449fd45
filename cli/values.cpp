#include "cli/values.hpp"

#include <fmt/format.h>

#include <cctype>
#include <charconv>
#include <cmath>
#include <troupe/error.hpp>

namespace troupe::cli {
namespace {

[[noreturn]] void refuse_value(std::string_view option, std::string_view text, std::string_view expected) {
  refuse(fmt::format("{} is \"{}\", but must be {}", option, text, expected));
}

std::string simplified(std::string_view text) {
  std::string plain;
  for (const unsigned char letter : text) {
    if (letter != '-' && letter != '_' && letter != ' ') plain += static_cast<char>(std::tolower(letter));
  }
  return plain;
}

// Gives 0 for what is not a unit.
double bytes_in(const std::string& unit) {
  if (unit.empty() || unit == "b") return 1;
  const std::size_t power = std::string_view("kmgt").find(unit[0]);
  const std::string rest = unit.substr(1);
  if (power == std::string_view::npos || !(rest.empty() || rest == "b" || rest == "ib")) return 0;
  return std::pow(1024.0, static_cast<double>(power + 1));
}

}  // namespace

void refuse(const std::string& why) { throw Error(ErrorCode::invalid_argument, why); }

std::size_t parse_size(std::string_view option, std::string_view text) {
  constexpr double largest_exact = 0x1p53;
  double number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number, std::chars_format::fixed);
  const double unit = bytes_in(simplified({end, text.end()}));
  const double bytes = number * unit;
  if (error != std::errc() || unit == 0 || !(bytes >= 0 && bytes <= largest_exact)) {
    refuse_value(option, text, "a size such as 4096, 64K or 1.5G");
  }
  return static_cast<std::size_t>(bytes);
}

double parse_above(std::string_view option, std::string_view text, double bound) {
  double number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end() || !std::isfinite(number) || number <= bound) {
    refuse_value(option, text, fmt::format("a number above {}", bound));
  }
  return number;
}

std::size_t parse_name(std::string_view option, std::string_view text,
                       const std::vector<std::string_view>& names) {
  for (std::size_t index = 0; index < names.size(); ++index) {
    if (simplified(names[index]) == simplified(text)) return index;
  }
  refuse_value(option, text, fmt::format("one of {}", fmt::join(names, ", ")));
}

}  // namespace troupe::cli
