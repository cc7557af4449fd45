// Builds a job's Roster, the list of its ranks that every rank gets when the job starts. The input is each
// rank's Hello, the message in which it describes itself and its host (see messages/setup.hpp). The
// rendezvous server and the MMIO transport both use these functions, which do no I/O.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "messages/setup.hpp"

namespace troupe {

/// Throws `mismatch` if the two ranks disagree on the job's size or on strict mode (reproducible reductions).
void check_agreement(const Hello& first, const Hello& hello);

/// `hellos` must be in rank order. This numbers the hosts, finds the transports that all ranks allow, and
/// marks each rank whose machine or CPU quota has fewer cores than ranks, so that the rank will not
/// busy-wait. It leaves the addresses empty, since the ranks report those later.
Roster make_roster(std::span<const Hello> hellos);

/// An earlier job that all ranks of a new one are in. `ranks[i]` is the rank that the new rank i has there.
struct CommonJob {
  std::string job;
  std::vector<int> ranks;
};

/// Returns the first of rank 0's live jobs in which each rank has a place of its own, or an empty one if
/// there is none. `hellos` must be in rank order.
CommonJob find_common_job(std::span<const Hello> hellos);

}  // namespace troupe
