// Reads a rank's place in its job from the variables that its launcher set.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "platform/settings.hpp"

namespace troupe {

inline constexpr int most_ranks = 1 << 20;

/// Where a job's ranks meet. The local name, an abstract Unix socket, is tried first.
struct RootAddress {
  std::string local_name;
  std::vector<std::string> hosts;
  std::uint16_t port = 0;
};

struct Placement {
  int rank = 0;
  int size = 1;
  /// Empty for a job of one rank.
  RootAddress root;
};

/// Throws an error that names the variable that is missing or wrong.
Placement read_placement(const Environment& environment = process_environment, bool needs_root = true);

/// Where a running job takes in newcomers: at `given`, or else at TROUPE_ROOT or the launcher's root.
RootAddress read_growth_root(std::string_view given, const Environment& environment = process_environment);

/// Reads "host:port", "[v6 address]:port" or "@name".
RootAddress parse_root(std::string_view text, std::string_view source = "TROUPE_ROOT");

std::string describe(const RootAddress& root);

}  // namespace troupe
