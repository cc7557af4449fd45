// Parses Slurm's compressed lists of host names.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace troupe {

/// Expands `list`: "r[1-2]n[08-09],login" gives r1n08, r1n09, r2n08, r2n09 and login. Throws if the list is
/// empty or malformed, or gives more than 2^20 names or a name of over 253 bytes. `source` is the environment
/// variable that held the list, and is used only in that error.
std::vector<std::string> expand_host_list(std::string_view source, std::string_view list);

}  // namespace troupe
