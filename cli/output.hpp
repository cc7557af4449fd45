// How commands print: results go to standard output, and diagnostics to standard error.
#pragma once

#include <cstdio>
#include <string>

#include "platform/os/system.hpp"

namespace troupe::cli {

/// Prints a line on standard output, and flushes it. Throws if the write fails, as on a full disk.
inline void print_line(const std::string& line) {
  checked(std::puts(line.c_str()), "write the results");
  checked(std::fflush(stdout), "write the results");
}

/// Prints "troupe: TEXT" on standard error. It uses a single write, so that the lines of several processes do
/// not mix.
inline void print_diagnostic(const std::string& text) {
  std::fputs(("troupe: " + text + "\n").c_str(), stderr);
}

}  // namespace troupe::cli
