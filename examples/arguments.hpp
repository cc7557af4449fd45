// Argument parsing that the example programs share.
#pragma once

#include <charconv>
#include <stdexcept>
#include <string>
#include <string_view>

/// Parses a whole number above zero. Otherwise it throws an error that mentions the argument's `name`.
inline int parse_positive(const std::string& name, std::string_view text) {
  int value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error == std::errc() && end == text.end() && value > 0) return value;
  throw std::runtime_error(name + " is \"" + std::string(text) + "\", but must be a positive whole number");
}
