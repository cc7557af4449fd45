// Divides this host's processors among the ranks that the launcher, `troupe run`, starts.
#pragma once

#include <vector>

#include "platform/machine/platform.hpp"

namespace troupe::cli {

/// Returns, for each rank, the CPU numbers to bind it to. Each element of `cores` lists the hardware threads
/// of one core. With at least as many cores as ranks, each rank gets the same number of whole cores. With
/// fewer, each gets the same number of hardware threads. If there are too few of those as well, every list is
/// empty, which means no binding.
std::vector<Cpus> share_cores(const std::vector<Cpus>& cores, int ranks);

}  // namespace troupe::cli
