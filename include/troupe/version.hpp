// Troupe's version, at compile time and at run time.
#pragma once

#include <string_view>
#include <troupe/detail/export.hpp>

// The version of these headers.
#define TROUPE_VERSION_MAJOR 1
#define TROUPE_VERSION_MINOR 0
#define TROUPE_VERSION_PATCH 0

namespace troupe {

/// Returns the version of the library that is loaded, such as "1.0.0".
TROUPE_API std::string_view version();

}  // namespace troupe
