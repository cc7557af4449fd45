// The timing loop of `troupe bench` and `troupe tune`, which time collectives. It runs on every rank of the
// job.
#pragma once

#include "cli/bench/config.hpp"
#include "cli/bench/report.hpp"

namespace troupe::cli {

/// Converts each size in `config` to the number of elements in the call's largest buffer. Sizes that round to
/// the same count appear once.
std::vector<std::size_t> counts_for(const BenchConfig& config, int ranks);

/// Times the call with `count` elements in its largest buffer. Every rank must call this, and all get the
/// same result: the slowest rank's median time, and whether any rank's output was wrong.
BenchResult measure_count(Communicator& world, const BenchConfig& config, std::size_t count);

/// Joins the job that the launcher's environment variables describe, and times every size. Rank 0 prints the
/// results. Returns false, on every rank, if any rank's output was wrong.
bool measure(const BenchConfig& config);

}  // namespace troupe::cli
