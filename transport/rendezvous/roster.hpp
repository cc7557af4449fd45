// What the root makes of the ranks' hellos. No I/O.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "messages/setup.hpp"

namespace troupe {

/// Throws a mismatch if `hello` does not belong in the same job as `first`.
void check_agreement(const Hello& first, const Hello& hello);

/// The roster of ranks in order, but for their addresses.
Roster make_roster(std::span<const Hello> hellos);

}  // namespace troupe
