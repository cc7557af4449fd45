#pragma once

#include <cstdio>
#include <string>

#include "platform/os/system.hpp"

namespace troupe::cli {

/// Throws if standard output is full or closed.
inline void print_line(const std::string& line) {
  checked(std::puts(line.c_str()), "write the results");
  checked(std::fflush(stdout), "write the results");
}

/// A remark on standard error, in one write, so that the lines of several processes do not mix.
inline void print_diagnostic(const std::string& text) {
  std::fputs(("troupe: " + text + "\n").c_str(), stderr);
}

}  // namespace troupe::cli
