// Builds a job's Roster from the Hello that each rank sends when it joins. These functions do no I/O.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "messages/setup.hpp"

namespace troupe {

/// Throws `mismatch` if the two ranks disagree on the job's size or on strict mode.
void check_agreement(const Hello& first, const Hello& hello);

/// `hellos` must be in rank order. This numbers the hosts, finds the transports that all ranks allow, and
/// marks the ranks that are short of processors. It leaves the addresses empty.
Roster make_roster(std::span<const Hello> hellos);

}  // namespace troupe
