#pragma once

#include "cli/bench/report.hpp"
#include "cli/bench/trial.hpp"

namespace troupe::cli {

/// The elements in the largest buffer at each of the trial's sizes.
std::vector<std::size_t> counts_for(const Trial& trial, int ranks);

/// A collective: times one size. Every rank gets the same row.
Row measure_count(Communicator& world, const Trial& trial, std::size_t count);

/// Joins the job and times every size; rank 0 reports. False, on every rank, if any result was wrong.
bool measure(const Trial& trial);

}  // namespace troupe::cli
