// The monotonic clock for all deadlines and timeouts. In a simulation, it reads virtual time.
#pragma once

#include <chrono>

namespace troupe {

using Clock = std::chrono::steady_clock;

}  // namespace troupe
