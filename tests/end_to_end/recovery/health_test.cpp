// Failure detection must tell a frozen rank from a late one and from a busy one.
#include <gmock/gmock.h>

#include <atomic>
#include <thread>

#include "tests/support/processes.hpp"

namespace troupe::test {
namespace {

using enum ErrorCode;

class Health : public ModeTest {
 protected:
  struct SharedProgress {
    std::atomic<int> ready;
    std::atomic<int> failed;
    std::atomic<bool> over;
  };

  /// Stops the whole job for `time`. The job also runs for a moment before and after, so that its timers can
  /// fire.
  static void suspend(std::vector<Process>& job, Seconds time) {
    std::this_thread::sleep_for(300ms);
    for (Process& process : job) process.stop();
    std::this_thread::sleep_for(time);
    for (Process& process : job) process.resume();
    std::this_thread::sleep_for(300ms);
  }

  ScopedVariable peer_timeout_{"TROUPE_PEER_TIMEOUT", "2"};
  std::shared_ptr<SharedProgress> progress_ = make_shared_with_children<SharedProgress>();
};

TEST_P(Health, AFrozenRankFailsEvenAReceiveWithNoDeadlineAndLearnsOfItLater) {
  constexpr int size = 7;
  std::vector<Process> job = start_job(size, [&](Communicator& world) {
    std::vector<int> room(1);
    Future<Received> never_sent = world.recv(room, any_source);
    ++progress_->ready;
    EXPECT_TRUE(fails([&] { never_sent.get(); }, peer_silent, "rank 3 is frozen or cut off", std::vector{3}));
    ++progress_->failed;
  });
  ASSERT_TRUE(eventually([&] { return progress_->ready == size; }));
  job[3].stop();
  const Clock::time_point start = Clock::now();
  ASSERT_TRUE(eventually([&] { return progress_->failed == size - 1; }));
  EXPECT_GE(Clock::now() - start, 1800ms);
  job[3].resume();
  expect_all_passed(job);
}

TEST_P(Health, ASuspensionOfTheWholeJobCountsAgainstNoCall) {
  std::vector<Process> job = start_job(2, [&](Communicator& world) {
    expect_working(world);
    if (world.rank() == 1) {
      ASSERT_TRUE(eventually([&] { return progress_->over.load(); }));
    }
    std::vector<int> large(1U << 20);
    const CallOptions options{.timeout = 3s};
    Future<void> barrier = world.barrier(options);
    Future<void> message = world.rank() == 0
                               ? world.send(large, 1, 0, options)
                               : world.recv(large, 0, 0, options).then([](Received /*from*/) {});
    ++progress_->ready;
    barrier.get();
    message.get();
    world.close();
  });
  ASSERT_TRUE(eventually([&] { return progress_->ready == 1; }));
  suspend(job, 4s);
  progress_->over = true;
  expect_all_passed(job);
}

TEST_P(Health, ASuspensionCountsAgainstNoJoin) {
  const ScopedVariable timeout("TROUPE_TIMEOUT", "3");
  const std::string root = unique_root();
  std::vector<Process> job;
  const auto start = [&](int rank) {
    job.emplace_back([&] {
      become_rank(rank, 3, root);
      Communicator world = Communicator::from_env();
      expect_working(world);
      world.close();
    });
  };
  start(0);
  start(1);
  suspend(job, 6s);
  start(2);
  expect_all_passed(job);
}

TEST_P(Health, NeitherAShortPauseNorOneOfAllRanksNorLongWorkIsAFault) {
  std::vector<Process> job = start_job(3, [&](Communicator& world) {
    expect_working(world);
    ++progress_->ready;
    // Rank 1 makes no call during the whole test.
    if (world.rank() == 1) {
      ASSERT_TRUE(eventually([&] { return progress_->over.load(); }));
    }
    expect_working(world);
  });
  ASSERT_TRUE(eventually([&] { return progress_->ready == 3; }));
  job[2].stop();
  std::this_thread::sleep_for(1s);
  job[2].resume();
  std::this_thread::sleep_for(1500ms);
  for (Process& process : job) process.stop();
  std::this_thread::sleep_for(2500ms);
  for (Process& process : job) process.resume();
  progress_->over = true;
  expect_all_passed(job);
}

TEST_P(Health, ARankThatNeverMakesTheCallIsNamedWithItsLastOne) {
  constexpr int size = 5;
  std::vector<Process> job = start_job(size, [&](Communicator& world) {
    world.barrier().get();
    if (world.rank() == 3) {
      ASSERT_TRUE(eventually([&] { return progress_->failed == size - 1; }));
      return;
    }
    std::vector<int> values(100);
    const auto reduce = [&] {
      world.all_reduce(values, values, ReduceOp::sum, {.timeout = 2s, .algorithm = "ring"}).get();
    };
    EXPECT_TRUE(blames(reduce, timeout, 3));
    EXPECT_THAT(error_of(reduce).value().what(),
                testing::ContainsRegex(
                    "rank 3 has not entered all_reduce #2; its last call was barrier #1, [1-9] s ago"));
    ++progress_->failed;
  });
  expect_all_passed(job);
}

TEST_P(Health, ABarrierNamesEveryLateRank) {
  std::vector<Process> job = start_job(6, [&](Communicator& world) {
    world.barrier().get();
    if (world.rank() == 0 || world.rank() == 3 || world.rank() == 4) {
      ASSERT_TRUE(eventually([&] { return progress_->failed == 3; }));
      return;
    }
    EXPECT_TRUE(
        fails([&] { world.barrier({.timeout = 2s}).get(); }, timeout,
              "ranks 0, 3, 4 have not entered it. If they are only slow, raise timeout=", {{0, 3, 4}}));
    ++progress_->failed;
  });
  expect_all_passed(job);
}

TROUPE_IN_ALL_MODES(Health);

}  // namespace
}  // namespace troupe::test
