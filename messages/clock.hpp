// The monotonic clock for all deadlines and timeouts. The tests' simulator replaces its time with virtual
// time.
#pragma once

#include <chrono>

namespace troupe {

using Clock = std::chrono::steady_clock;

}  // namespace troupe
