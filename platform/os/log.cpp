// Takes no lock, not even stdio's or the time zone's. A forked child could inherit one taken, and a fork that
// waited for it would wait for whoever reads standard error.
#include "platform/os/log.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <atomic>

#include "platform/os/system.hpp"

namespace troupe {
namespace {

std::atomic<LogLevel> least_logged = LogLevel::warn;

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

void set_log_level(LogLevel level) { least_logged.store(level, std::memory_order_relaxed); }

void log(LogLevel level, std::string_view text) {
  if (level < least_logged.load(std::memory_order_relaxed)) return;
  static constexpr std::array names{"trace", "info", "warning"};
  // One write, so that the lines of threads and ranks do not mix. A failure has nowhere to be reported.
  try_to_write_all(STDERR_FILENO,
                   fmt::format("{} troupe[{}] {}: {}\n", utc_text(std::chrono::system_clock::now()), getpid(),
                               names.at(static_cast<std::size_t>(level)), text));
}

void warn_once(const std::string& text) {
  // Hashes in a fixed table: no lock to inherit in a fork, and no growth however many texts a stranger
  // causes.
  static std::array<std::atomic<std::size_t>, 64> said;
  const std::size_t hash = std::hash<std::string>()(text);
  log(said.at(hash % said.size()).exchange(hash, std::memory_order_relaxed) == hash ? LogLevel::info
                                                                                    : LogLevel::warn,
      text);
}

}  // namespace troupe
