// Builds a process's Settings from the TROUPE_ environment variables and the caller's JoinOptions.
// platform/settings/ reads most variables, but is in a lower layer and cannot see which transports exist. So
// this file adds TROUPE_TRANSPORT (the list of allowed transports), and each transport's own variables.
#pragma once

#include <string>
#include <vector>

#include "platform/settings/settings.hpp"

namespace troupe {

/// Reads the settings from the environment, with `options` taking precedence. Throws `invalid_argument`,
/// naming the variable or option, if a value is wrong.
Settings read_settings(const JoinOptions& options, const Environment& environment = process_environment);

/// Reads this process's settings, sets its log level from them, and warns of unknown TROUPE_ variables.
Settings apply_settings(const JoinOptions& options);

/// The full names of the environment variables that the registered transports read.
std::vector<std::string> transport_variable_names();

}  // namespace troupe
