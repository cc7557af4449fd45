// Reads the values of options. Each function names `option` when it refuses one.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace troupe::cli {

/// Throws the error that ends the program with the status for bad usage.
[[noreturn]] void usage_error(const std::string& why);

/// Bytes. "64M", "64m", "64MB", "64Mi" and "64MiB" all mean 64 * 2^20.
std::size_t parse_size(std::string_view option, std::string_view text);

/// A finite number greater than `bound`.
double parse_above(std::string_view option, std::string_view text, double bound);

}  // namespace troupe::cli
