// Warns about environment variables that look like misspellings of Troupe's, since they would otherwise be
// silently ignored.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace troupe {

/// Returns a warning for the variable `name`, with a suggestion if a valid name is close. Returns nothing if
/// Troupe reads the variable, or if the name does not resemble Troupe's. `transport_variables` has further
/// valid names: those that the transports (TCP, RDMA and so on) declare, each with its TROUPE_ prefix.
std::optional<std::string> warning_for_variable(std::string_view name,
                                                std::span<const std::string> transport_variables = {});

/// Logs the warning for each variable in the process's environment that has one. Only the first call does
/// anything. An unknown name is not an error, because it may belong to a later release or to the application.
void warn_of_unknown_variables(std::span<const std::string> transport_variables);

}  // namespace troupe
