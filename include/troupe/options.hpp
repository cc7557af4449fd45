// The optional last argument of calls and of joins.
#pragma once

#include <chrono>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

namespace troupe {

/// Any std::chrono duration converts to this.
using Seconds = std::chrono::duration<double>;

inline constexpr Seconds never{std::numeric_limits<double>::infinity()};

struct CallOptions {
  /// Unset, it is the communicator's timeout, except that a receive or a wait has none.
  std::optional<Seconds> timeout{};
  /// Forces an algorithm for a collective, such as "ring". Every rank must name the same one.
  std::string_view algorithm{};
};

struct ShrinkOptions {
  /// Unset, it is the communicator's timeout.
  std::optional<Seconds> timeout{};
  /// Goes on even if as many ranks are silent as are here, who may then go on too.
  bool allow_minority = false;
};

/// A field that is set overrides the environment variable named beside it.
struct JoinOptions {
  std::optional<Seconds> timeout{};        // TROUPE_TIMEOUT
  std::optional<std::string> transport{};  // TROUPE_TRANSPORT
  std::optional<std::string> secret{};     // TROUPE_SECRET
  /// Every reduction is a left fold in rank order, whatever its size. Split communicators inherit this.
  bool strict = false;
};

}  // namespace troupe
