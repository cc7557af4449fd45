// Finds deadlocks in the wait-for graph of a job, which has an edge from each stalled rank to every rank that
// one of its calls waits for.
//
// Calls are asynchronous, so the graph cannot tell which of a rank's calls its program needs. It assumes that
// any of them would do. A rank is then deadlocked only if all its paths lead to stalled ranks, and the cause
// is a "knot": a set of ranks that all reach each other, and reach no other. Users know it as the cycle.
#pragma once

#include <map>

#include "messages/status.hpp"
#include "messages/wait_report.hpp"

namespace troupe {

/// Returns the deadlock that `rank` is part of, or else one that holds it up. The cycle is empty if the rank
/// may still make progress. `reports` has the latest report of each rank that has made one, and the ranks in
/// them must be below `job_size`.
Deadlock find_deadlock(int rank, int job_size, const std::map<int, WaitReport>& reports);

}  // namespace troupe
