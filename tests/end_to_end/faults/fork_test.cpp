// A forked child must be able to use Troupe, even if its parent was using it at the time of the fork.
#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <ctime>
#include <latch>
#include <mutex>
#include <thread>

#include "platform/os/forks.hpp"
#include "platform/os/log.hpp"
#include "tests/support/processes.hpp"
#include "transport/sockets/keys.hpp"
#include "transport/sockets/tls_handle.hpp"

namespace troupe::test {
namespace {

// A finished future whose continuations belong to no communicator, like those of a gateway's clients.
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

void expect_unmatched_receive_to_end_as(ErrorCode code, Seconds timeout) {
  std::vector<Communicator> ranks = Communicator::in_process(2);
  std::vector<int> inbox(1);
  EXPECT_TRUE(fails([&] { ranks[0].recv(inbox, 1, 0, {.timeout = timeout}).get(); }, code, ""));
}

TEST(ForkedChild, IsNotAbandonedWithTheContinuationThatForkedIt) {
  std::latch begun(1);
  const Future<void> dropped = finished().then([&] {
    begun.count_down();
    expect_unmatched_receive_to_end_as(ErrorCode::cancelled, hang_limit);
    EXPECT_TRUE(Process([] { expect_unmatched_receive_to_end_as(ErrorCode::timeout, 20ms); }).passed());
  });
  begun.wait();
}

void expect_children_to_pass_beside(const std::function<void()>& in_parent,
                                    const std::function<void()>& in_child) {
  Process parent([&] {
    dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDERR_FILENO);
    in_parent();
    const std::jthread busy([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) in_parent();
    });
    for (int child = 0; child < 200; ++child) ASSERT_TRUE(Process(in_child).passed(hang_limit));
  });
  EXPECT_TRUE(parent.passed());
}

void log_a_line() { log(LogLevel::warn, "a line"); }

TEST(ForkedChild, LogsThoughItsParentWasLogging) { expect_children_to_pass_beside(log_a_line, log_a_line); }

TEST(ForkedChild, LogsThoughItsParentWasReadingTheTimeZone) {
  expect_children_to_pass_beside(tzset, log_a_line);
}

TEST(ForkedChild, MakesKeysThoughItsParentWasInAHandshake) {
  const auto make_key = [] { derive_key("secret", "token"); };
  expect_children_to_pass_beside(make_key, make_key);
}

TEST(ForkedChild, StartsTlsThoughItsParentWasDoingSo) {
  const auto start_tls = [] {
    struct Silence final : TlsHandle::Wire {
      std::size_t put(std::span<const std::byte> bytes) override { return bytes.size(); }
      std::size_t get(std::span<std::byte> /*bytes*/) override { return 0; }
    } wire;
    EXPECT_EQ(TlsHandle(TlsRole::dialler, Digest(), wire).continue_handshake(),
              TlsHandle::Progress::needs_input);
  };
  expect_children_to_pass_beside(start_tls, start_tls);
}

TEST(Forking, DoesNotWaitForALogThatNobodyReads) {
  Process parent([] {
    std::array<int, 2> ends{};
    ASSERT_EQ(pipe(ends.data()), 0);
    dup2(ends[1], STDERR_FILENO);
    const int capacity = fcntl(ends[0], F_GETPIPE_SZ);
    std::thread([capacity] { log(LogLevel::warn, std::string(capacity, 'x')); }).detach();
    ASSERT_TRUE(eventually([&] {
      int waiting = 0;
      return ioctl(ends[0], FIONREAD, &waiting) == 0 && waiting > 0;
    }));
    if (fork() == 0) _exit(0);
    _exit(0);
  });
  EXPECT_TRUE(parent.passed(hang_limit));
}

std::mutex shared_by_all;
const int forks_wait = hold_across_fork<shared_by_all>();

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
