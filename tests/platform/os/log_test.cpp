// The log lines that Troupe writes to standard error.
#include "platform/os/log.hpp"

#include <gmock/gmock.h>
#include <unistd.h>

#include <array>

namespace troupe::test {
namespace {

TEST(Log, GivesTheTimeInUtc) {
  using namespace std::chrono;
  EXPECT_EQ(utc_text(system_clock::time_point()), "1970-01-01 00:00:00.000000 UTC");
  EXPECT_EQ(utc_text(system_clock::time_point(1'709'251'199s + 999'999'999ns)),
            "2024-02-29 23:59:59.999999 UTC");
}

TEST(Log, HasALineForEachTextAtItsLevelOrAbove) {
  testing::internal::CaptureStderr();
  set_log_level(LogLevel::info);
  log(LogLevel::trace, "hidden");
  log(LogLevel::info, "{} %s");
  log(LogLevel::warn, "shown");
  set_log_level(LogLevel::off);
  log(LogLevel::warn, "hidden");
  set_log_level(LogLevel::warn);
  const std::string start = "[-0-9]{10} [:.0-9]{15} UTC troupe\\[" + std::to_string(getpid()) + "\\] ";
  EXPECT_THAT(testing::internal::GetCapturedStderr(),
              testing::MatchesRegex(start + "info: \\{\\} %s\n" + start + "warning: shown\n"));
}

void log_to_a_closed_pipe() {
  std::array<int, 2> ends{};
  if (pipe(ends.data()) != 0) _exit(1);
  dup2(ends[1], STDERR_FILENO);
  close(ends[0]);
  log(LogLevel::warn, "unread");
  _exit(0);
}

TEST(Log, RaisesNoSignalWhenItsReaderHasGone) {
  EXPECT_EXIT(log_to_a_closed_pipe(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace troupe::test
