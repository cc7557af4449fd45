#include "platform/log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <array>
#include <atomic>

#include "platform/forks.hpp"

namespace troupe {
namespace {

spdlog::level::level_enum spdlog_level(LogLevel level) {
  static constexpr std::array levels{spdlog::level::trace, spdlog::level::info, spdlog::level::warn,
                                     spdlog::level::off};
  return levels.at(static_cast<std::size_t>(level));
}

// In place of the sink's own lock, which a forked child could inherit taken.
std::mutex logging;
[[maybe_unused]] const int forks_wait_for_logging = make_forks_wait_for<logging>();

// Outside spdlog's registry, which belongs to the program. Never destroyed: threads may log during exit.
spdlog::logger& logger() {
  static spdlog::logger* const instance = [] {
    auto* made = new spdlog::logger("troupe", std::make_shared<spdlog::sinks::stderr_sink_st>());
    made->set_pattern("%T.%f troupe[%P] %l: %v");
    made->set_level(spdlog::level::warn);
    return made;
  }();
  return *instance;
}

}  // namespace

void set_log_level(LogLevel level) { logger().set_level(spdlog_level(level)); }

void log(LogLevel level, std::string_view text) {
  if (!logger().should_log(spdlog_level(level))) return;
  const std::scoped_lock lock(logging);
  logger().log(spdlog_level(level), text);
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
