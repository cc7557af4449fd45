#pragma once

#include <cerrno>
#include <string>
#include <system_error>

inline long checked(long result, const std::string& doing) {
  if (result == -1) throw std::system_error(errno, std::generic_category(), "cannot " + doing);
  return result;
}
