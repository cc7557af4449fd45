#include "platform/quantity.hpp"

#include <fmt/core.h>

#include <array>
#include <cctype>
#include <charconv>
#include <cmath>

namespace troupe {
namespace {

// Takes a prefix such as "g" off the text, and gives its power.
double take_power(std::string_view& text) {
  const std::size_t index = text.empty() ? std::string_view::npos : std::string_view("kmgt").find(text[0]);
  if (index == std::string_view::npos) return 0;
  text.remove_prefix(1);
  return static_cast<double>(index + 1);
}

// Gives 0 for what is not a unit of this kind.
double scale_of(std::string_view text, Unit unit) {
  if (text.empty()) return unit == Unit::none || unit == Unit::bytes ? 1 : 0;
  if (unit == Unit::seconds) {
    constexpr std::array<std::pair<std::string_view, double>, 7> units{
        {{"h", 3600}, {"min", 60}, {"s", 1}, {"ms", 1e-3}, {"us", 1e-6}, {"µs", 1e-6}, {"ns", 1e-9}}};
    for (const auto& [name, scale] : units) {
      if (text == name) return scale;
    }
    return 0;
  }
  const double power = take_power(text);
  if (unit == Unit::bytes)
    return text.empty() || text == "b" || (text == "ib" && power > 0) ? std::pow(1024, power) : 0;
  if (unit != Unit::rate) return 0;
  if (text.ends_with("/s") || text.ends_with("ps")) text.remove_suffix(2);
  if (text == "bit") return std::pow(1000, power) / 8;
  if (text == "ib") return std::pow(1024, power);
  return text == "b" ? std::pow(1000, power) : 0;
}

std::string scaled(double value, double step, std::initializer_list<const char*> names) {
  const auto* name = names.begin();
  for (; value >= step && name + 1 != names.end(); ++name) value /= step;
  return fmt::format("{:.4g} {}", value, *name);
}

}  // namespace

std::string simplified(std::string_view text) {
  std::string plain;
  for (const unsigned char letter : text) {
    if (letter != '-' && letter != '_' && std::isspace(letter) == 0)
      plain += static_cast<char>(std::tolower(letter));
  }
  return plain;
}

std::optional<double> parse_quantity(std::string_view text, Unit unit) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  double number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  const std::string_view suffix(end, text.end());
  // "Gb/s" is bits to those who sell networks, and "GB/s" bytes.
  const bool bits =
      unit == Unit::rate && (suffix.ends_with("b/s") || suffix.ends_with("bps") || suffix.ends_with('b'));
  const double scale = scale_of(simplified(suffix), unit) / (bits ? 8 : 1);
  constexpr double largest_exact = 0x1p53;
  const double value = number * scale;
  if (suffix.find_first_of("-_") != std::string_view::npos) return std::nullopt;
  if (error != std::errc() || scale == 0 || !(value >= 0 && value <= largest_exact)) return std::nullopt;
  return value;
}

std::string format_quantity(double value, Unit unit) {
  switch (unit) {
    case Unit::none: break;
    case Unit::bytes: return scaled(value, 1024, {"B", "KiB", "MiB", "GiB", "TiB"});
    case Unit::rate: return scaled(value, 1000, {"B/s", "kB/s", "MB/s", "GB/s", "TB/s"});
    case Unit::seconds: return scaled(value * 1e9, 1000, {"ns", "us", "ms", "s"});
  }
  return fmt::format("{:g}", value);
}

std::string_view example_of(Unit unit) {
  constexpr std::array examples{"a number", "a size such as 4096, 64K or 1.5G",
                                "a rate such as 10Gbit or 12.5GB/s", "a time such as 30us"};
  return examples.at(static_cast<std::size_t>(unit));
}

}  // namespace troupe
