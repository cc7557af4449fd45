// Shares this host's processors out among ranks.
#pragma once

#include <vector>

#include "platform/machine/platform.hpp"

namespace troupe::cli {

/// An equal share for each rank: whole cores if there are enough, else hardware threads, else nothing.
std::vector<Cpus> share_cores(const std::vector<Cpus>& cores, int ranks);

}  // namespace troupe::cli
