#pragma once

#include "cli/bench/config.hpp"
#include "cli/bench/report.hpp"

namespace troupe::cli {

/// The elements in the largest buffer at each of the trial's sizes.
std::vector<std::size_t> counts_for(const BenchConfig& config, int ranks);

/// A collective: times one size. Every rank gets the same row.
BenchResult measure_count(Communicator& world, const BenchConfig& config, std::size_t count);

/// Joins the job and times every size; rank 0 reports. False, on every rank, if any result was wrong.
bool measure(const BenchConfig& config);

}  // namespace troupe::cli
