// Parses Slurm's compressed lists of host names.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace troupe {

/// Expands a list such as "rack[1-2]-node[07-09,12],login" into its names, in order. If the list is empty,
/// malformed or too long, throws an error that names `source`, the variable that the list came from.
std::vector<std::string> expand_host_list(std::string_view source, std::string_view list);

}  // namespace troupe
