#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace troupe {

/// The names in one of Slurm's host lists, such as "rack[1-2]-node[07-09,12],login", in order. Never empty.
/// Throws an error that names `source`.
std::vector<std::string> expand_host_list(std::string_view source, std::string_view list);

}  // namespace troupe
