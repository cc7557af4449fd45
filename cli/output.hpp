#pragma once

#include <cstdio>
#include <string>

#include "platform/system.hpp"

namespace troupe::cli {

/// Throws if standard output is full or closed.
inline void print_line(const std::string& line) {
  checked(std::puts(line.c_str()), "write the results");
  checked(std::fflush(stdout), "write the results");
}

}  // namespace troupe::cli
