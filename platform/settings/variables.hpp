// The names of Troupe's environment variables, so that a misspelt one does not go unnoticed.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace troupe {

/// Empty if Troupe reads the variable, or if it does not look like one of Troupe's.
std::optional<std::string> warning_for_variable(std::string_view name);

/// Once a process. It is no error, since a later release may know the name, or a program have its own.
void warn_of_unknown_variables();

}  // namespace troupe
