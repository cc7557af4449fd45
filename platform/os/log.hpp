// Diagnostics on standard error, at the level that TROUPE_LOG names.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace troupe {

enum class LogLevel : std::uint8_t { trace, info, warn, off };

/// As in `2026-01-31 23:59:59.000001 UTC`.
std::string utc_text(std::chrono::system_clock::time_point time);

void set_log_level(LogLevel level);
void log(LogLevel level, std::string_view text);
/// For a cause that may strike a thousand times. Repeats are logged as `info`.
void warn_once(const std::string& text);

}  // namespace troupe
