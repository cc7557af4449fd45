// Parses and formats numbers with units, such as "64M", "10Gbit" and "30us".
#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace troupe {

/// The kind of quantity. Parsed values are in bytes, bytes per second, or seconds.
enum class Unit : std::uint8_t {
  none,
  bytes,    // "64M", "64m", "64MB", "64Mi" and "64MiB" are all 64 * 2^20
  rate,     // bytes a second: "12.5GB/s" and "100Gbit" are both 12.5 * 10^9
  seconds,  // "30us", "30sec", "10m", "1h30m" or "1d"
};

/// Parses a plain number. Returns nothing unless the whole text is one number that fits the type.
template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

/// Parses a number with a suffix for `unit`. Rates and times must have a suffix. Returns nothing if the text
/// is malformed, or the value is negative or above 2^53.
std::optional<double> parse_quantity(std::string_view text, Unit unit);

/// Parses a time like `parse_quantity`, but also accepts a bare number of seconds, and "never" for infinity.
std::optional<double> parse_timeout(std::string_view text);

/// Formats a value with a suitable suffix, as in "1.5 MiB".
std::string format_quantity(double value, Unit unit);

/// Describes valid values for an error message, for example "a time such as 30us".
std::string_view example_of(Unit unit);

/// Returns `text` in lower case and without dashes, underscores or white space. Names that users type are
/// compared in this form.
std::string normalized_name(std::string_view text);

}  // namespace troupe
