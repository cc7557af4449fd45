#pragma once

#include <chrono>

namespace troupe {

using Clock = std::chrono::steady_clock;

}  // namespace troupe
