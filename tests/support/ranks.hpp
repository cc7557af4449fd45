// Runs a test's ranks as threads.
#pragma once

#include <gtest/gtest.h>

#include <array>
#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <troupe/troupe.hpp>

#include "tests/support/errors.hpp"

namespace troupe::test {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using RankBody = std::function<void(Communicator&)>;

/// Everything takes many times as long: in the device guest, which sets TEST_TRANSPORT, or sanitized.
bool runs_slowly();

/// An amount of work: `usual`, or a tenth of it when emulated.
template <class Number>
Number scaled(Number usual) {
  return runs_slowly() ? (usual + 9) / 10 : usual;
}

/// Turns a hang into a failure. No passing test waits this long.
inline const Seconds hang_limit{runs_slowly() ? 120 : 30};

/// Sets an environment variable while it lives.
class ScopedVariable {
 public:
  ScopedVariable(const char* name, const std::string& value);
  ScopedVariable(const ScopedVariable&) = delete;
  ~ScopedVariable();

 private:
  const char* name_;
  std::optional<std::string> before_;
};

struct Mode {
  const char* transport = "shm";
  const char* dispatch = "direct";
};

/// Over shared memory and TCP, or over the one transport that TEST_TRANSPORT names.
std::vector<Mode> all_modes();

inline void PrintTo(const Mode& mode, std::ostream* out) { *out << mode.transport << '_' << mode.dispatch; }

/// Runs `body` on a thread for each rank. What it throws fails the test, and aborts that rank's communicator.
void on_each(std::vector<Communicator>& ranks, const RankBody& body);

/// Runs `body` with each number below `count`, each on its own thread.
void in_threads(int count, const std::function<void(int)>& body);

/// Waits until `condition` holds. False if it still does not after `limit`.
bool eventually(const std::function<bool()>& condition, Seconds limit = hang_limit);

/// Checks that an all-reduce gives the right sum.
void expect_working(Communicator& group);

/// A suite that runs on each transport and in each dispatch mode, through the variables that a user would
/// set.
class ModeTest : public testing::TestWithParam<Mode> {
 protected:
  /// Each communicator stays open until every rank's `body` has returned.
  static void run(int size, const RankBody& body, const JoinOptions& options = {});

 private:
  ScopedVariable transport_{"TROUPE_TRANSPORT", GetParam().transport};
  ScopedVariable dispatch_{"TROUPE_DISPATCH", GetParam().dispatch};
  ScopedVariable timeout_{"TROUPE_TIMEOUT", std::to_string(hang_limit.count())};
};

}  // namespace troupe::test

#define TROUPE_IN_ALL_MODES(suite) \
  INSTANTIATE_TEST_SUITE_P(In, suite, testing::ValuesIn(all_modes()), testing::PrintToStringParamName())
