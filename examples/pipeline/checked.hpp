// Turns a failed system call into an exception.
#pragma once

#include <cerrno>
#include <string>
#include <system_error>

/// Returns `result`, unless it is -1. Then it throws "cannot `doing`", with the cause from errno.
inline long checked(long result, const std::string& doing) {
  if (result == -1) throw std::system_error(errno, std::generic_category(), "cannot " + doing);
  return result;
}
