// Writes diagnostics to standard error. These functions may be called from any thread, and in a forked child.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace troupe {

enum class LogLevel : std::uint8_t { trace, info, warn, off };

/// Formats a time as in `2026-01-31 23:59:59.000001 UTC`.
std::string utc_text(std::chrono::system_clock::time_point time);

/// Sets the lowest level that is written, for the whole process. The default is `warn`. Each time that Troupe
/// reads its settings, as in a join, it calls this with the level from the environment variable TROUPE_LOG.
void set_log_level(LogLevel level);
/// Writes one line with the time, the pid, the level and `text`.
void log(LogLevel level, std::string_view text);
/// Logs `text` as a warning the first time, and at the `info` level when it recurs. Texts are remembered in a
/// hash table of 64 entries, so one that another has displaced is a warning again.
void warn_unless_repeated(const std::string& text);

}  // namespace troupe
