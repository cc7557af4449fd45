// The option structs that calls take as their last argument, as in `world.barrier({.timeout = 5s})`.
#pragma once

#include <chrono>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

namespace troupe {

/// Any std::chrono duration converts to this type.
using Seconds = std::chrono::duration<double>;

/// As a timeout, means no limit.
inline constexpr Seconds never{std::numeric_limits<double>::infinity()};

/// Options for one call on a communicator, on a one-sided channel or on a gateway's client.
struct CallOptions {
  /// The default is the communicator's timeout. For a receive, a one-sided wait and a gateway's futures, the
  /// default is no limit.
  std::optional<Seconds> timeout{};
  /// Forces a collective's algorithm, such as "ring". Every rank must name the same one.
  std::string_view algorithm{};
  /// Names an element type that `DataType` lacks, such as "complex64" for buffers that are passed as pairs of
  /// floats. The call fails if ranks give different names. A put or a get must give the name that its window
  /// was allocated with.
  std::string_view type_name{};
};

/// Options for `Communicator::shrink`.
struct ShrinkOptions {
  /// The default is the communicator's timeout.
  std::optional<Seconds> timeout{};
  /// Lets the survivors continue even if they do not outnumber the unreachable ranks that may still be alive.
  /// After a network partition, both sides may then continue.
  bool allow_minority = false;
};

/// Options for `Communicator::grow`.
struct GrowOptions {
  /// The default is the communicator's timeout.
  std::optional<Seconds> timeout{};
  /// The address where rank 0 listens for the old and the new ranks, in the format of TROUPE_ROOT. The
  /// default is where the job last met, or else TROUPE_ROOT or the launcher's address.
  std::string root{};
};

/// Options for joining a job. A field that is set overrides the environment variable named beside it.
struct JoinOptions {
  std::optional<Seconds> timeout{};        // TROUPE_TIMEOUT
  std::optional<std::string> transport{};  // TROUPE_TRANSPORT
  std::optional<std::string> secret{};     // TROUPE_SECRET
  /// Makes every reduction combine the ranks from left to right, whatever its size, so that floating-point
  /// results do not depend on the algorithm. Communicators from `split` inherit this setting.
  bool strict = false;
};

}  // namespace troupe
