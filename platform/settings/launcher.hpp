// Reads a rank's place in its job from the variables that its launcher set.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "platform/settings/settings.hpp"

namespace troupe {

inline constexpr int max_ranks = 1 << 20;

/// Where a job's ranks meet. The local name, an abstract Unix socket, is tried first.
struct RootAddress {
  std::string local_name;
  std::vector<std::string> hosts;
  std::uint16_t port = 0;

  // The rest is for an address that Troupe derived from what a launcher or a rank table says.

  /// Tells this job's root from another's at the same address. Empty matches every job.
  std::string job{};
  /// Rank 0 takes the first free one of these if `port` is taken.
  std::vector<std::uint16_t> spare_ports{};
  /// Where else rank 0 may be.
  std::vector<std::string> other_hosts{};
  /// Rank 0 calls its host localhost, but other ranks may know it by another name.
  bool has_other_names = false;
  /// What the user can do if `hosts` turn out not to exist. Unless this is empty, the join then fails early.
  std::string remedy{};
};

struct Placement {
  int rank = 0;
  int size = 1;
  /// Empty for a job of one rank.
  RootAddress root;
};

/// Throws an error that names the variable that is missing or wrong.
Placement read_placement(const Environment& environment = process_environment, bool needs_root = true);

/// A warning if some launcher's variables describe several processes, for a process that is about to be a job
/// of one rank all the same.
std::optional<std::string> warning_for_running_alone(const Environment& environment = process_environment);

/// Where a running job takes in newcomers: at `given`, or else at TROUPE_ROOT or the launcher's root.
RootAddress read_grow_root(std::string_view given, const Environment& environment = process_environment);

/// Reads "host:port", "[v6 address]:port" or "@name".
RootAddress parse_root(std::string_view text, std::string_view source = "TROUPE_ROOT");

std::string describe(const RootAddress& root);

}  // namespace troupe
