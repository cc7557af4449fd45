// Writes diagnostics to standard error. TROUPE_LOG sets the level. These functions may be called from any
// thread, and in a forked child.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace troupe {

enum class LogLevel : std::uint8_t { trace, info, warn, off };

/// Formats a time as in `2026-01-31 23:59:59.000001 UTC`.
std::string utc_text(std::chrono::system_clock::time_point time);

/// Sets the lowest level that is written, for the whole process. The default is `warn`.
void set_log_level(LogLevel level);
/// Writes one line with the time, the pid, the level and `text`.
void log(LogLevel level, std::string_view text);
/// Logs a warning that may recur many times. Repeats of a recently seen text are logged at the `info` level.
void warn_once(const std::string& text);

}  // namespace troupe
