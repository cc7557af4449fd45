// Seeded random choices for the tests of plans.
#pragma once

#include <algorithm>
#include <random>

#include "platform/machine/topology.hpp"

namespace troupe::test {

template <class List>
auto pick(std::mt19937& random, const List& list) {
  return list[random() % list.size()];
}

/// A topology with unequal groups on each level, to which the ranks are assigned at random.
inline Topology random_topology(std::mt19937& random, int ranks, int widest_host) {
  std::vector<Level> levels{{LevelKind::numa, {}}, {LevelKind::host, {}}, {LevelKind::pod, {}}};
  const int pods = 1 + static_cast<int>(random() % 3);
  for (int host = 0; std::ssize(levels[0].group_of) < ranks; ++host) {
    const int pod = static_cast<int>(random() % pods);
    for (auto left = 1 + random() % widest_host; left > 0 && std::ssize(levels[0].group_of) < ranks; --left) {
      levels[0].group_of.push_back(static_cast<int>(random() % 2));
      levels[1].group_of.push_back(host);
      levels[2].group_of.push_back(pod);
    }
  }
  const auto order = random();
  for (Level& level : levels) std::ranges::shuffle(level.group_of, std::mt19937(order));
  if (random() % 2 == 0) levels.erase(levels.begin());
  return Topology::nest(std::move(levels));
}

}  // namespace troupe::test
