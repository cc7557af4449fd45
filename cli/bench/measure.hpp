#pragma once

#include "cli/bench/trial.hpp"

namespace troupe::cli {

/// Joins the job and times every size; rank 0 reports. False, on every rank, if any result was wrong.
bool measure(const Trial& trial);

}  // namespace troupe::cli
