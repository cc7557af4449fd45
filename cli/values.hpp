// Reads the values of options. Each function names `option` when it refuses one.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace troupe::cli {

/// Throws the error that ends the program with the status for bad usage.
[[noreturn]] void refuse(const std::string& why);

/// Bytes. "64M", "64m", "64MB", "64Mi" and "64MiB" all mean 64 * 2^20.
std::size_t parse_size(std::string_view option, std::string_view text);

/// A finite number greater than `bound`.
double parse_above(std::string_view option, std::string_view text, double bound);

/// The index of `text` in `names`, ignoring case, dashes and underscores.
std::size_t parse_name(std::string_view option, std::string_view text,
                       const std::vector<std::string_view>& names);

/// Chooses among the enumerators up to `last`.
template <class Enum>
Enum parse_enum(std::string_view option, std::string_view text, Enum last) {
  std::vector<std::string_view> names;
  for (int value = 0; value <= static_cast<int>(last); ++value) {
    names.push_back(name_of(static_cast<Enum>(value)));
  }
  return static_cast<Enum>(parse_name(option, text, names));
}

}  // namespace troupe::cli
