// Runs a test's ranks as threads of one process, on each transport. It also has the time limits that all
// tests share.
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

/// True where everything takes many times as long as usual: under a sanitizer, or when TEST_TRANSPORT is set,
/// as it is in the emulated machine on which the RDMA tests run.
bool runs_slowly();

/// Scales an amount of work: returns `usual`, or a tenth of it if the test `runs_slowly`.
template <class Number>
Number scaled(Number usual) {
  return runs_slowly() ? (usual + 9) / 10 : usual;
}

/// The timeout that turns a hang into a failure. No passing test waits this long.
inline const Seconds hang_limit{runs_slowly() ? 120 : 30};

/// Sets an environment variable, and restores its old value when destroyed.
class ScopedVariable {
 public:
  ScopedVariable(const char* name, const std::string& value);
  ScopedVariable(const ScopedVariable&) = delete;
  ~ScopedVariable();

 private:
  const char* name_;
  std::optional<std::string> before_;
};

/// The values of TROUPE_TRANSPORT and TROUPE_DISPATCH for one run of a test. Dispatch is how Troupe's actors
/// get their messages. With "direct", the receiver's handler may run on the sender's thread; with "mailbox",
/// every message is queued.
struct Mode {
  const char* transport = "shm";
  const char* dispatch = "direct";
};

/// Selects a mode through the environment, as a user would, and makes `hang_limit` the calls' timeout.
class ScopedMode {
 public:
  explicit ScopedMode(const Mode& mode)
      : transport_("TROUPE_TRANSPORT", mode.transport), dispatch_("TROUPE_DISPATCH", mode.dispatch) {}

 private:
  ScopedVariable transport_;
  ScopedVariable dispatch_;
  ScopedVariable timeout_{"TROUPE_TIMEOUT", std::to_string(hang_limit.count())};
};

/// Both dispatch modes, over shared memory and TCP, or over the one transport that TEST_TRANSPORT names.
std::vector<Mode> all_modes();

inline void PrintTo(const Mode& mode, std::ostream* out) { *out << mode.transport << '_' << mode.dispatch; }

/// Runs `body` on a thread for each rank, and waits for all. An exception fails the test, and aborts that
/// rank's communicator so that the others do not hang.
void on_each(std::vector<Communicator>& ranks, const RankBody& body);

/// Calls `body(0)` to `body(count - 1)`, each on its own thread, and waits for all.
void in_threads(int count, const std::function<void(int)>& body);

/// Polls until `condition` holds. Returns false if it still does not after `limit`.
bool eventually(const std::function<bool()>& condition, Seconds limit = hang_limit);

/// Checks that an all-reduce gives the right sum.
void expect_working(Communicator& group);

/// The fixture of a suite that runs once in each mode. Instantiate the suite with `TROUPE_IN_ALL_MODES`.
class ModeTest : public testing::TestWithParam<Mode> {
 protected:
  /// Runs `body` on `size` ranks. Every communicator stays open until all the ranks have returned.
  static void run(int size, const RankBody& body, const JoinOptions& options = {});

 private:
  ScopedMode mode_{GetParam()};
};

}  // namespace troupe::test

#define TROUPE_IN_ALL_MODES(suite) \
  INSTANTIATE_TEST_SUITE_P(In, suite, testing::ValuesIn(all_modes()), testing::PrintToStringParamName())
