// Parses the values of command-line options. A bad value throws a usage error that quotes `option`, the
// option's name.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace troupe::cli {

/// Throws a `troupe::Error` with the code `invalid_argument`. `main` prints it, and exits with status 2.
[[noreturn]] void usage_error(const std::string& why);

/// Parses a size in bytes. "64M", "64m", "64MB", "64Mi" and "64MiB" all mean 64 * 2^20.
std::size_t parse_size(std::string_view option, std::string_view text);

/// Parses a time with a unit, such as "10ms", into seconds.
double parse_time(std::string_view option, std::string_view text);

/// Parses a finite number that must be greater than `bound`.
double parse_above(std::string_view option, std::string_view text, double bound);

}  // namespace troupe::cli
