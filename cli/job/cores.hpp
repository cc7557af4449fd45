// Shares this host's processors out among ranks.
#pragma once

#include <vector>

namespace troupe::cli {

/// Processors, by the kernel's numbers.
using Cpus = std::vector<int>;

/// The hardware threads that this process may use, core by core, with cores that share a cache side by side.
std::vector<Cpus> allowed_cores();

/// An equal share for each rank: whole cores if there are enough, else hardware threads, else nothing.
std::vector<Cpus> share_cores(const std::vector<Cpus>& cores, int ranks);

}  // namespace troupe::cli
