// Numbers with units, as people write and read them.
#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace troupe {

enum class Unit : std::uint8_t {
  none,
  bytes,    // "64M", "64m", "64MB", "64Mi" and "64MiB" are all 64 * 2^20
  rate,     // bytes a second: "12.5GB/s" and "100Gbit" are both 12.5 * 10^9
  seconds,  // "30us", "30sec", "10m", "1h30m" or "1d"
};

/// Empty unless the whole text is one number of that type.
template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

/// Empty unless it is a finite number, not negative, with a unit of this kind. Rates and times must have one.
std::optional<double> parse_quantity(std::string_view text, Unit unit);

/// A time in seconds, as for `parse_quantity`; but a bare number is seconds too, and "never" is infinity.
std::optional<double> parse_timeout(std::string_view text);

std::string format_quantity(double value, Unit unit);

/// Completes "must be ...".
std::string_view example_of(Unit unit);

/// Lower case, without dashes, underscores and blanks: the form in which names are compared.
std::string normalized_name(std::string_view text);

}  // namespace troupe
