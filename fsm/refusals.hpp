#pragma once

#include <cstdint>

namespace troupe::fsm {

/// How many events in this process have found no row. An actor that has failed already hides that error.
std::uint64_t refusals();

}  // namespace troupe::fsm
