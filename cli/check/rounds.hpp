// Runs the tests of `troupe check`. The lowest rank of each host tests for that host. Rank 0 also starts each
// round, and collects the reports.
//
// The hosts join twice. The first job carries only orders and reports, and the second only tests. A test can
// jam its connection for good, and the report of that must still reach rank 0.
#pragma once

#include "cli/check/pair_tester.hpp"

namespace troupe::cli {

/// Every rank calls this, and rank 0's `limits` apply. Only rank 0 gets the results. It throws only if the
/// ranks cannot join.
std::optional<CheckResults> run_rounds(const TestLimits& limits);

}  // namespace troupe::cli
