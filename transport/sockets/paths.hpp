// Works out which pairs of network interfaces can carry traffic between two ranks.
#pragma once

#include <string>
#include <vector>

#include "messages/setup.hpp"

namespace troupe {

/// One way through the network to a peer, as this end sees it.
struct Path {
  /// The local interface and address to send from. Both are empty if the routing table decides.
  std::string interface;
  std::string local_ip;
  /// The peer's addresses, to be tried in this order. Empty means the address by which this rank reached the
  /// job's root.
  std::vector<std::string> remote_ips;
  /// The lower of the speeds that the two interfaces report, in Mbit/s, or 0 if either reports none.
  int megabits = 0;
};

inline constexpr std::size_t max_paths = 8;

/// Returns at least one path. Both ranks get the same paths in the same order, each from its own side, so a
/// path's index identifies it. The first is the one that the ranks' main addresses give, and the routing
/// table decides its way unless TROUPE_INTERFACES is set. Each further path joins two interfaces on a common
/// subnet that no earlier path uses, with the fastest pair first.
std::vector<Path> paths_between(const RosterEntry& own, const RosterEntry& peer, bool is_lower_rank);

}  // namespace troupe
