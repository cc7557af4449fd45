#include "cli/job/cores.hpp"

namespace troupe::cli {

std::vector<Cpus> share_cores(const std::vector<Cpus>& cores, int ranks) {
  std::vector<Cpus> units = cores;
  if (std::ssize(cores) < ranks) {
    units.clear();
    for (const Cpus& core : cores) {
      for (const int cpu : core) units.push_back({cpu});
    }
  }
  std::vector<Cpus> shares(ranks);
  const std::size_t each = units.size() / ranks;
  for (std::size_t unit = 0; unit < each * ranks; ++unit) {
    Cpus& share = shares[unit / each];
    share.insert(share.end(), units[unit].begin(), units[unit].end());
  }
  return shares;
}

}  // namespace troupe::cli
