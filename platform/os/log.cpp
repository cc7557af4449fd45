// Logging takes no lock, not even those inside stdio or the time-zone code. A forked child could inherit a
// lock in the locked state, and making fork() wait for the lock would block it on whoever reads standard
// error.
#include "platform/os/log.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <atomic>

#include "platform/os/system.hpp"

namespace troupe {
namespace {

std::atomic<LogLevel> min_log_level = LogLevel::warn;

}  // namespace

std::string utc_text(std::chrono::system_clock::time_point time) {
  using namespace std::chrono;
  const year_month_day date(floor<days>(time));
  const hh_mm_ss clock(floor<microseconds>(time) - sys_days(date));
  return fmt::format("{}-{:02}-{:02} {:02}:{:02}:{:02}.{:06} UTC", static_cast<int>(date.year()),
                     static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()),
                     clock.hours().count(), clock.minutes().count(), clock.seconds().count(),
                     clock.subseconds().count());
}

void set_log_level(LogLevel level) { min_log_level.store(level, std::memory_order_relaxed); }

void log(LogLevel level, std::string_view text) {
  if (level < min_log_level.load(std::memory_order_relaxed)) return;
  // Users see "warning", which differs from the enumerator.
  static constexpr std::array names{"trace", "info", "warning"};
  // Write the line at once, so that lines from different threads and ranks do not mix. A failure is ignored,
  // since there is nowhere to report it.
  try_to_write_all(STDERR_FILENO,
                   fmt::format("{} troupe[{}] {}: {}\n", utc_text(std::chrono::system_clock::now()), getpid(),
                               names.at(static_cast<std::size_t>(level)), text));
}

void warn_unless_repeated(const std::string& text) {
  // Remember texts by their hashes in a fixed table. It needs no lock, which a fork could inherit, and it
  // cannot grow however many different warnings a remote peer provokes.
  static std::array<std::atomic<std::size_t>, 64> recent_hashes;
  const std::size_t hash = std::hash<std::string>()(text);
  log(recent_hashes.at(hash % recent_hashes.size()).exchange(hash, std::memory_order_relaxed) == hash
          ? LogLevel::info
          : LogLevel::warn,
      text);
}

}  // namespace troupe
