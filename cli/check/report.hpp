// Formats the results of `troupe check`.
#pragma once

#include "cli/check/verdicts.hpp"

namespace troupe::cli {

/// A table, the findings, and a last line that sums them up. Text from other hosts is escaped.
std::string as_table(const CheckResults& results, const CheckVerdicts& verdicts);
std::string as_json(const CheckResults& results, const CheckVerdicts& verdicts);

}  // namespace troupe::cli
