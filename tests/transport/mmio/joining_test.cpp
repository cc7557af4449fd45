// Joining a job in a region that holds old data, is used by another job, or is unsuitable.
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <thread>

#include "tests/transport/mmio/fixture.hpp"

namespace troupe::test {
namespace {

using enum ErrorCode;

class MmioJoining : public MmioTest {
 protected:
  /// Kills a busy job, which leaves its data in the region.
  static void run_and_kill(int size) {
    const auto ready = make_shared_with_children<std::atomic<int>>();
    const std::vector<Process> job = start(size, [&](Communicator& world) {
      expect_working(world);
      ++*ready;
      for (const auto end = Clock::now() + hang_limit; Clock::now() < end;) expect_working(world);
    });
    ASSERT_TRUE(eventually([&] { return *ready == size; }));
  }

  static Process expect_refusal(int rank, int size, ErrorCode code, const std::string& words,
                                const JoinOptions& options = {}) {
    return Process([&] { EXPECT_TRUE(fails([&] { join(rank, size, options); }, code, words)); });
  }
};

TEST_F(MmioJoining, WorksInAnyOrderWhateverTheRegionHolds) {
  const std::vector<std::function<void()>> soilings{
      [&] { file_.fill(region_bytes, 3); },
      [&] {
        std::filesystem::resize_file(file_.path(), 0);
        std::filesystem::resize_file(file_.path(), region_bytes);
      },
      [] { run_and_kill(2); }, [] { run_and_kill(3); }, [] { run_and_kill(4); }};
  for (const auto& soil : soilings) {
    std::array order{0, 1, 2};
    do {
      soil();
      std::vector<Process> job;
      for (const int rank : order) {
        job.push_back(start_rank(rank, 3, work_and_close));
        std::this_thread::sleep_for(30ms);
      }
      expect_all_passed(job);
    } while (std::ranges::next_permutation(order).found && !HasFailure());
  }
}

TEST_F(MmioJoining, WorksAgainAndAgainWithNoPause) {
  std::vector<Process> job;
  job.reserve(3);
  for (int rank = 0; rank < 3; ++rank) {
    job.emplace_back([&] {
      for (int round = 0; round < 30; ++round) {
        Communicator world = join(rank, 3);
        work_and_close(world);
      }
    });
  }
  expect_all_passed(job);
}

TEST_F(MmioJoining, TimesOutWithTheRanksThatNeverCameThoughTheirDesksLookAlive) {
  run_and_kill(4);
  std::vector<Process> job;
  for (const int rank : {0, 2}) {
    job.emplace_back([&] {
      EXPECT_TRUE(fails([&] { join(rank, 4, {.timeout = 2s}); }, timeout, "ranks 1, 3 never came", {{1, 3}}));
    });
  }
  expect_all_passed(job);
}

TEST_F(MmioJoining, TellsEachRankOfAnotherSize) {
  std::vector<Process> job;
  job.push_back(expect_refusal(0, 2, mismatch, "the size of the job: rank 0 has 2, rank 1 has 3"));
  job.push_back(expect_refusal(1, 3, mismatch, "the size of the job: rank 1 has 3, rank 0 has 2"));
  expect_all_passed(job);
}

TEST_F(MmioJoining, TellsEachRankOfAnotherStrictMode) {
  std::vector<Process> job;
  for (const int rank : {0, 1, 2})
    job.push_back(expect_refusal(rank, 3, mismatch, "strict mode", {.strict = rank == 2}));
  expect_all_passed(job);
}

TEST_F(MmioJoining, RefusesStrangersAndLeavesTheRunningJobAlone) {
  const auto step = make_shared_with_children<std::atomic<int>>();
  std::vector<Process> job = start(2, [&](Communicator& world) {
    ++*step;
    EXPECT_TRUE(eventually([&] { return *step == 3; }));
    work_and_close(world);
  });
  ASSERT_TRUE(eventually([&] { return *step == 2; }));
  EXPECT_TRUE(expect_refusal(1, 2, invalid_argument, "rank 1 is in " + file_.path() + " already").passed());
  EXPECT_TRUE(expect_refusal(2, 3, mismatch, "the size of the job").passed());
  ++*step;
  expect_all_passed(job);
}

TEST_F(MmioJoining, IsNotLockedOutByADeadRanksChild) {
  const auto done = make_shared_with_children<std::atomic<bool>>();
  run(1, [&](Communicator&) {
    if (fork() == 0) eventually([&] { return done->load(); });
    _exit(0);
  });
  run(1, work_and_close);
  *done = true;
}

TEST_F(MmioJoining, SaysWhatIsWrongWithTheFile) {
  EXPECT_TRUE(expect_refusal(0, 257, invalid_argument, "at most 256").passed());
  file_.fill(58'879, 1);
  EXPECT_TRUE(
      expect_refusal(0, 3, invalid_argument, "has 58879 bytes, and a job of size 3 needs 58880").passed());
  std::filesystem::remove(file_.path());
  EXPECT_TRUE(expect_refusal(0, 2, ErrorCode::system, "TROUPE_MMIO_PATH " + file_.path() + ": No such file")
                  .passed());
  const ScopedVariable path("TROUPE_MMIO_PATH", "");
  EXPECT_TRUE(expect_refusal(0, 2, invalid_argument, "needs TROUPE_MMIO_PATH").passed());
}

TEST_F(MmioJoining, SaysSoWhenTheRegionCannotBeMapped) {
  std::filesystem::resize_file(file_.path(), 64U << 20);
  Process process([&] {
    const rlim_t bytes = proc_field_bytes("/proc/self/status", "VmSize:") + (32U << 20);
    const rlimit limit{bytes, bytes};
    ASSERT_EQ(setrlimit(RLIMIT_AS, &limit), 0);
    EXPECT_TRUE(fails([] { join(0, 16); }, ErrorCode::system, file_.path() + ": cannot map"));
  });
  EXPECT_TRUE(process.passed());
}

}  // namespace
}  // namespace troupe::test
