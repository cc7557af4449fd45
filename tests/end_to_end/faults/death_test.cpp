// Ranks that die or freeze, as real processes.
#include <gmock/gmock.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <thread>

#include "tests/support/processes.hpp"

namespace troupe::test {
namespace {

using enum ErrorCode;

const Seconds promptly{runs_slowly() ? 10 : 1};

class Death : public ModeTest {
 protected:
  struct SharedProgress {
    std::atomic<int> ready;
    std::atomic<int> failed;
    std::atomic<int> step;
  };

  /// Kills `victim` once every rank is ready, and gives the others a second to fail.
  void kill_and_expect_failures(std::vector<Process> job, int victim) {
    const int size = static_cast<int>(job.size());
    ASSERT_TRUE(eventually([&] { return progress_->ready == size; }));
    const Clock::time_point start = Clock::now();
    job[victim].kill();
    EXPECT_TRUE(eventually([&] { return progress_->failed == size - 1; }, promptly));
    const Clock::duration taken = Clock::now() - start;
    EXPECT_LT(taken, promptly);
    RecordProperty("microseconds_to_fail", static_cast<int>(taken / 1us));
    for (int rank = 0; rank < size; ++rank) {
      EXPECT_TRUE(rank == victim || job[rank].passed()) << "rank " << rank;
    }
    progress_->ready = progress_->failed = 0;
  }

  void reduce_until_death_of(int victim, Communicator& world, std::size_t count) {
    std::vector<float> values(count);
    world.all_reduce(values, values, ReduceOp::sum).get();
    ++progress_->ready;
    const auto reduce = [&] {
      for (const auto end = Clock::now() + hang_limit; Clock::now() < end;) {
        world.all_reduce(values, values, ReduceOp::sum).get();
      }
    };
    EXPECT_TRUE(blames(reduce, peer_lost, victim));
    ++progress_->failed;
  }

  /// Keeps a child alive until the test ends, even if its parent has died.
  [[noreturn]] void linger() {
    eventually([&] { return progress_->step == 1; });
    _exit(0);
  }

  void TearDown() override { progress_->step = 1; }

  std::shared_ptr<SharedProgress> progress_ = make_shared_with_children<SharedProgress>();
};

TEST_P(Death, InAnAllReduceFailsEverySurvivorByName) {
  for (const auto& [size, victim, count] :
       {std::tuple{2, 0, 1}, {8, 5, 16}, {4, 0, 1 << 20}, {4, 3, 1 << 20}}) {
    const auto body = [&, victim = victim, count = count](Communicator& world) {
      reduce_until_death_of(victim, world, count);
    };
    kill_and_expect_failures(start_job(size, body), victim);
  }
}

TEST_P(Death, IsNotHiddenByAForkedChild) {
  const auto body = [&](Communicator& world) {
    expect_working(world);
    if (world.rank() == 1 && fork() == 0) linger();
    reduce_until_death_of(1, world, 100'000);
  };
  kill_and_expect_failures(start_job(3, body), 1);
}

TEST_P(Death, OnOneHostIsNotHiddenByAChildThatSkippedTheForkHandlers) {
  if (GetParam().transport != std::string("shm")) GTEST_SKIP() << "a pidfd cannot be passed over TCP";
  if (syscall(SYS_pidfd_open, -1, 0) < 0 && errno != EINVAL) GTEST_SKIP() << "this kernel has no pidfds";
  const auto body = [&](Communicator& world) {
    expect_working(world);
    if (world.rank() == 1 && _Fork() == 0) linger();
    reduce_until_death_of(1, world, 100'000);
  };
  kill_and_expect_failures(start_job(3, body), 1);
}

TEST_P(Death, OfAForkedChildLeavesItsParentWorking) {
  std::vector<Process> job = start_job(2, [](Communicator& world) {
    expect_working(world);
    EXPECT_TRUE(Process([&] { world = {}; }).passed());
    expect_working(world);
    world.close();
  });
  expect_all_passed(job);
}

TEST_P(Death, FailsReceivesAndSplitGroupsThatNeverTalkedToTheVictim) {
  const auto body = [&](Communicator& world) {
    Communicator reversed = world.split(0, -world.rank()).get();
    std::vector<int> room(2);
    Future<Received> from_neighbour = world.recv(room, (world.rank() + 1) % world.size());
    Future<Received> from_any = reversed.recv(room, any_source);
    ++progress_->ready;
    EXPECT_TRUE(blames([&] { from_neighbour.get(); }, peer_lost, 3));
    EXPECT_TRUE(blames([&] { from_any.get(); }, peer_lost, 5));
    ++progress_->failed;
  };
  kill_and_expect_failures(start_job(9, body), 3);
}

TEST_P(Death, AtAnyMomentOfTheStartIsBlamedOnTheVictim) {
  const ScopedVariable short_wait("TROUPE_TIMEOUT", "2");
  constexpr int size = 4;
  std::vector<Process> survivors;
  for (int round = 0; round < 24; ++round) {
    const std::string root = unique_root();
    const int victim = round % size;
    const auto take_part = [&](int rank) {
      become_rank(rank, size, root);
      const auto work = [] {
        Communicator world = Communicator::from_env();
        for (const auto end = Clock::now() + hang_limit; Clock::now() < end;) expect_working(world);
      };
      const Error error = error_of(work).value();
      // A rank that arrives after the root has given up finds no root, and so can only blame rank 0.
      const bool came_late = error.code() == timeout && error.culprits() == std::vector{0};
      EXPECT_TRUE(came_late || std::ranges::count(error.culprits(), victim) == 1)
          << "victim " << victim << ": " << error.what();
    };
    for (int rank = 0; rank < size; ++rank) {
      if (rank != victim) survivors.emplace_back([&] { take_part(rank); });
    }
    const Process killed([&] { take_part(victim); });
    std::this_thread::sleep_for(round * 500us);
  }
  expect_all_passed(survivors);
}

TEST_P(Death, AbortReturnsPromptlyWhilePeersAreStopped) {
  std::vector<Process> job = start_job(3, [&](Communicator& world) {
    expect_working(world);
    std::vector<float> values(4U << 20);
    ++progress_->ready;
    ASSERT_TRUE(eventually([&] { return progress_->step == 1; }));
    Future<void> stuck = when_all(world.all_reduce(values, values, ReduceOp::sum), world.send(values, 1));
    EXPECT_FALSE(stuck.wait_for(50ms));
    const Clock::time_point start = Clock::now();
    world.abort();
    EXPECT_TRUE(blames([&] { stuck.get(); }, aborted, 0));
    EXPECT_LT(Clock::now() - start, promptly);
    world.close();
    EXPECT_LT(Clock::now() - start, 3 * promptly);
  });
  ASSERT_TRUE(eventually([&] { return progress_->ready == 3; }));
  job[1].stop();
  job[2].stop();
  progress_->step = 1;
  EXPECT_TRUE(job[0].passed());
}

TEST_P(Death, APausedRankResumesWhereItWas) {
  std::vector<Process> job = start_job(3, [&](Communicator& world) {
    ++progress_->ready;
    for (std::vector<int> done{0}; done[0] == 0;) {
      expect_working(world);
      done[0] = progress_->step;
      world.broadcast(done, 0).get();
    }
  });
  ASSERT_TRUE(eventually([&] { return progress_->ready == 3; }));
  for (Process& process : job) {
    process.stop();
    std::this_thread::sleep_for(70ms);
    process.resume();
  }
  progress_->step = 1;
  expect_all_passed(job);
}

// In each job, both ends dial many connections at once, and the duplicates are closed. That must not look
// like a death.
TEST_P(Death, IsNeverReportedOfALiveRank) {
  for (int round = 0; round < 15; ++round) {
    std::vector<Process> job = start_job(8, [](Communicator& world) {
      std::vector<int> values(8);
      world.all_to_all(values, values).get();
      world.close();
    });
    expect_all_passed(job);
  }
}

// Rank 0 receives the goodbye of its neighbour, rank 1, but not that of rank 3.
TEST_P(Death, IsNotWhatASendToARankThatHasLeftReports) {
  std::vector<Process> job = start_job(8, [&](Communicator& world) {
    world.barrier().get();
    if (world.rank() != 0) return world.close();
    ASSERT_TRUE(eventually([&] { return progress_->step == 1; }));
    const std::vector<int> message(1);
    for (const int peer : {1, 3}) {
      const std::optional<Error> error = error_of([&] { world.send(message, peer).get(); });
      ASSERT_TRUE(error);
      EXPECT_EQ(error->culprits(), std::vector{peer});
      EXPECT_THAT(error->what(), testing::HasSubstr("has left"));
      EXPECT_THAT(error->what(), testing::Not(testing::HasSubstr("refused")));
    }
  });
  for (int rank = 1; rank < 8; ++rank) EXPECT_TRUE(job[rank].passed());
  progress_->step = 1;
  EXPECT_TRUE(job[0].passed());
}

TROUPE_IN_ALL_MODES(Death);

}  // namespace
}  // namespace troupe::test
