// Divides this host's processors among the ranks that `troupe run` starts.
#pragma once

#include <vector>

#include "platform/machine/platform.hpp"

namespace troupe::cli {

/// Returns the CPU numbers to bind each rank to. Each element of `cores` lists the hardware threads of one
/// core. Every rank gets the same number of whole cores if there are enough, and otherwise of hardware
/// threads. If there are fewer hardware threads than ranks, every list is empty, which means no binding.
std::vector<Cpus> share_cores(const std::vector<Cpus>& cores, int ranks);

}  // namespace troupe::cli
