// Puts the pairs of hosts into rounds, as in a round-robin tournament. No host is in two pairs of one round,
// so no two tests share a host's links.
#pragma once

#include <utility>
#include <vector>

namespace troupe::cli {

/// An even number of hosts need one round fewer than there are hosts. With an odd number, each sits one out.
inline int round_count(int hosts) { return hosts < 2 ? 0 : hosts - 1 + hosts % 2; }

/// The pairs of a round, each with its lower host first. Hosts and rounds count from 0.
inline std::vector<std::pair<int, int>> pairs_in_round(int hosts, int round) {
  // Hosts on a circle meet when their numbers add up to the round's. The one that would meet itself meets the
  // host that is left off the circle, if there is one.
  const int circle = round_count(hosts);
  std::vector<std::pair<int, int>> pairs;
  for (int host = 0; host < circle; ++host) {
    const int opposite = (round + circle - host) % circle;
    if (host < opposite) pairs.emplace_back(host, opposite);
    if (host == opposite && circle < hosts) pairs.emplace_back(host, circle);
  }
  return pairs;
}

}  // namespace troupe::cli
