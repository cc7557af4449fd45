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
  /// Unset, it is the communicator's timeout. A receive, a wait and a gateway's futures have none.
  std::optional<Seconds> timeout{};
  /// Forces an algorithm for a collective, such as "ring". Every rank must name the same one.
  std::string_view algorithm{};
  /// What the buffers really hold where DataType has no such type, as "complex64" for pairs of floats. Ranks
  /// compare it as they do the DataType, and a put or a get must name what its window's `allocate` did.
  std::string_view type_name{};
};

struct ShrinkOptions {
  /// Unset, it is the communicator's timeout.
  std::optional<Seconds> timeout{};
  /// Goes on even if as many ranks are silent as are here, who may then go on too.
  bool allow_minority = false;
};

struct GrowOptions {
  /// Unset, it is the communicator's timeout.
  std::optional<Seconds> timeout{};
  /// Where rank 0 listens for all the others, written as TROUPE_ROOT is. Empty, it is TROUPE_ROOT, or
  /// else where the launcher had the job meet.
  std::string root{};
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
