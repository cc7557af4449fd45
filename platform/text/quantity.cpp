#include "platform/text/quantity.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <limits>

namespace troupe {
namespace {

// Removes a prefix "k", "m", "g" or "t" from the text, and returns its exponent, 1 to 4. Returns 0 if there
// is none.
double take_power(std::string_view& text) {
  const std::size_t index = text.empty() ? std::string_view::npos : std::string_view("kmgt").find(text[0]);
  if (index == std::string_view::npos) return 0;
  text.remove_prefix(1);
  return static_cast<double>(index + 1);
}

// Returns the length of the named unit in seconds, or 0 if it is not a unit of time.
double seconds_in(std::string_view name) {
  struct TimeUnit {
    double seconds;
    std::array<std::string_view, 5> names;
  };
  // The micro sign and the Greek letter mu look alike, but are two characters.
  static constexpr auto units = std::to_array<TimeUnit>({
      {86'400, {"d", "day", "days"}},
      {3600, {"h", "hr", "hrs", "hour", "hours"}},
      {60, {"m", "min", "mins", "minute", "minutes"}},
      {1, {"s", "sec", "secs", "second", "seconds"}},
      {1e-3, {"ms", "msec", "millisecond", "milliseconds"}},
      {1e-6, {"us", "usec", "\u00b5s", "\u03bcs"}},
      {1e-9, {"ns", "nsec"}},
  });
  for (const TimeUnit& unit : units) {
    if (!name.empty() && std::ranges::count(unit.names, name) > 0) return unit.seconds;
  }
  return 0;
}

// Returns the factor that the suffix `text` stands for, or 0 if it is not valid for `unit`.
double scale_of(std::string_view text, Unit unit) {
  if (unit == Unit::seconds) return seconds_in(text);
  if (text.empty()) return unit == Unit::rate ? 0 : 1;
  const double power = take_power(text);
  if (unit == Unit::bytes) {
    const bool binary_prefix = power > 0 && (text == "i" || text == "ib");
    return text.empty() || text == "b" || binary_prefix ? std::pow(1024, power) : 0;
  }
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

std::string normalized_name(std::string_view text) {
  std::string plain;
  for (const unsigned char letter : text) {
    if (letter != '-' && letter != '_' && std::isspace(letter) == 0)
      plain += static_cast<char>(std::tolower(letter));
  }
  return plain;
}

std::optional<double> parse_quantity(std::string_view text, Unit unit) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  double total = 0;
  // Only a time may have several terms, as in "1h30m". Each term must have a smaller unit than the one
  // before.
  for (double last_scale = std::numeric_limits<double>::infinity();;) {
    double number = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
    text = {end, text.end()};
    const std::string_view suffix =
        unit == Unit::seconds ? text.substr(0, text.find_first_of("0123456789.")) : text;
    text.remove_prefix(suffix.size());
    // By convention, "Gb/s" means bits and "GB/s" means bytes.
    const bool bits =
        unit == Unit::rate && (suffix.ends_with("b/s") || suffix.ends_with("bps") || suffix.ends_with('b'));
    const double scale = scale_of(normalized_name(suffix), unit) / (bits ? 8 : 1);
    if (suffix.find_first_of("-_") != std::string_view::npos) return std::nullopt;
    if (error != std::errc() || scale == 0 || scale >= last_scale) return std::nullopt;
    total += number * scale;
    constexpr double largest_exact = 0x1p53;
    if (!(total >= 0 && total <= largest_exact)) return std::nullopt;
    if (text.empty()) return total;
    last_scale = scale;
  }
}

std::optional<double> parse_timeout(std::string_view text) {
  if (normalized_name(text) == "never") return std::numeric_limits<double>::infinity();
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
  const auto seconds = parse_number<double>(text.substr(0, text.find_last_not_of(" \t\r\n") + 1));
  if (!seconds) return parse_quantity(text, Unit::seconds);
  return *seconds >= 0 ? seconds : std::nullopt;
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
