// A forked child that goes on to use Troupe, whatever its parent's other threads were doing.
#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <latch>
#include <mutex>
#include <thread>

#include "platform/forks.hpp"
#include "platform/log.hpp"
#include "tests/support/processes.hpp"

namespace troupe::test {
namespace {

// Its continuations belong to no communicator, like those of a gateway's clients.
Future<void> finished() { return when_all(std::vector<Future<void>>()); }

void expect_continuation_to_run() {
  EXPECT_EQ(finished().then([] { return 7; }).get(), 7);
}

TEST(ForkedChild, RunsContinuationsThoughItsParentHadAnIdleThreadForThem) {
  expect_continuation_to_run();
  EXPECT_TRUE(Process(expect_continuation_to_run).passed());
}

TEST(ForkedChild, RunsItsOwnContinuationsAndNoneOfItsParents) {
  std::latch both_posted(1);
  std::atomic<bool> second_ran = false;
  Future<void> first = finished().then([&] {
    both_posted.wait();
    Process child([&] {
      expect_continuation_to_run();
      EXPECT_FALSE(eventually([&] { return second_ran.load(); }, 100ms));
    });
    EXPECT_TRUE(child.passed());
  });
  Future<void> second = finished().then([&] { second_ran = true; });
  both_posted.count_down();
  first.get();
  second.get();
  EXPECT_TRUE(second_ran);
}

TEST(ForkedChild, LogsThoughItsParentWasLogging) {
  Process parent([] {
    dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDERR_FILENO);
    log(LogLevel::warn, "first");
    const std::jthread logging([](const std::stop_token& stop) {
      while (!stop.stop_requested()) log(LogLevel::warn, "parent");
    });
    for (int child = 0; child < 50; ++child) {
      ASSERT_TRUE(Process([] { log(LogLevel::warn, "child"); }).passed(patience));
    }
  });
  EXPECT_TRUE(parent.passed());
}

std::mutex shared_by_all;
const int forks_wait = make_forks_wait_for<shared_by_all>();

TEST(ForkedChild, FindsAProcessWideMutexFreeAndItsWorkWhole) {
  ASSERT_EQ(forks_wait, 0);
  std::latch taken(1);
  bool whole = false;
  const std::jthread holder([&] {
    const std::scoped_lock lock(shared_by_all);
    taken.count_down();
    std::this_thread::sleep_for(50ms);
    whole = true;
  });
  taken.wait();
  Process child([&] {
    EXPECT_TRUE(shared_by_all.try_lock());
    EXPECT_TRUE(whole);
  });
  EXPECT_TRUE(child.passed());
  EXPECT_TRUE(std::unique_lock(shared_by_all, std::try_to_lock).owns_lock());
}

}  // namespace
}  // namespace troupe::test
