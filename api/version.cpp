#include <fmt/core.h>

#include <troupe/version.hpp>

namespace troupe {

std::string_view version() {
  static const std::string text =
      fmt::format("{}.{}.{}", TROUPE_VERSION_MAJOR, TROUPE_VERSION_MINOR, TROUPE_VERSION_PATCH);
  return text;
}

}  // namespace troupe
