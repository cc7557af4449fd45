// Ranks that die, freeze or resume. Over MMIO, only the heartbeat reveals that.
#include <atomic>
#include <thread>

#include "tests/transport/mmio/fixture.hpp"

namespace troupe::test {
namespace {

using enum ErrorCode;

class MmioFaults : public MmioTest {
 protected:
  struct SharedProgress {
    std::atomic<int> ready;
    std::atomic<int> failed;
    std::atomic<bool> finish;
  };

  /// Runs all-reduces until the test sets `finish`, with values that differ between rounds and between jobs.
  /// Each one that succeeds must be correct.
  void reduce(Communicator& world) const {
    const int size = world.size();
    std::vector<int> values(200'000);
    for (int round = 0, end = 0; end == 0 && round < 1'000'000; ++round) {
      std::ranges::fill(values, round + world.rank());
      values.back() = progress_->finish ? 1 : 0;
      world.all_reduce(values, values, ReduceOp::sum).get();
      end = values.back();
      ASSERT_EQ(std::count(values.begin(), values.end() - 1, round * size + size * (size - 1) / 2),
                values.size() - 1);
      if (round == 0) ++progress_->ready;
    }
  }

  /// Starts a job whose survivors must blame `victim`. They keep their communicators until the test sets
  /// `finish`.
  std::vector<Process> start_with_victim(int size, int victim, const std::string& victims_words) {
    std::vector<Process> job = start(size, [&](Communicator& world) {
      if (world.rank() == victim) {
        // The victim learns either that its peers declared it failed, or that they have left.
        const Error error = error_of([&] { reduce(world); }).value();
        EXPECT_TRUE(error.code() == peer_silent || error.code() == peer_lost) << error.what();
        EXPECT_NE(std::string(error.what()).find(victims_words), std::string::npos) << error.what();
        return;
      }
      EXPECT_TRUE(fails([&] { reduce(world); }, peer_silent, "dead or frozen", {{victim}}));
      ++progress_->failed;
      EXPECT_TRUE(eventually([&] { return progress_->finish.load(); }));
    });
    EXPECT_TRUE(eventually([&] { return progress_->ready == size; }));
    return job;
  }

  void finish_survivors(std::vector<Process>& job, int victim) {
    EXPECT_TRUE(eventually([&] { return progress_->failed == std::ssize(job) - 1; }));
    progress_->finish = true;
    for (int rank = 0; rank < std::ssize(job); ++rank)
      EXPECT_TRUE(rank == victim || job[rank].passed()) << rank;
    progress_->ready = progress_->failed = 0;
    progress_->finish = false;
  }

  std::shared_ptr<SharedProgress> progress_ = make_shared_with_children<SharedProgress>();
  ScopedVariable peer_timeout_{"TROUPE_PEER_TIMEOUT", "1.5"};
};

TEST_F(MmioFaults, AKilledRankIsNamedByEverySurvivor) {
  for (const auto& [size, victim] : {std::pair{2, 0}, {5, 3}}) {
    std::vector<Process> job = start_with_victim(size, victim, "");
    job[victim].kill();
    finish_survivors(job, victim);
  }
}

TEST_F(MmioFaults, AStoppedRankIsNamedAndLearnsOnResumingThatItWasGivenUp) {
  std::vector<Process> job = start_with_victim(2, 1, "given up on this rank");
  job[1].stop();
  ASSERT_TRUE(eventually([&] { return progress_->failed == 1; }));
  job[1].resume();
  EXPECT_TRUE(job[1].passed());
  finish_survivors(job, 1);
}

TEST_F(MmioFaults, ARankThatResumesUnderAnotherJobFailsAndSpoilsNoResult) {
  // The victim may first read a survivor's last notice, so the text of its error is not checked.
  std::vector<Process> old_job = start_with_victim(3, 2, "");
  old_job[2].stop();
  finish_survivors(old_job, 2);
  std::vector<Process> new_job = start(2, [&](Communicator& world) {
    // The old rank may finish a copy into what is now this job's ring.
    if (const auto error = error_of([&] { reduce(world); }))
      EXPECT_EQ(error->code(), protocol) << error->what();
  });
  ASSERT_TRUE(eventually([&] { return progress_->ready == 2; }));
  old_job[2].resume();
  EXPECT_TRUE(old_job[2].passed());
  progress_->finish = true;
  expect_all_passed(new_job);
}

TEST_F(MmioFaults, APauseOfTheWholeJobBlamesNobody) {
  std::vector<Process> job = start(3, [&](Communicator& world) { reduce(world); });
  ASSERT_TRUE(eventually([&] { return progress_->ready == 3; }));
  for (Process& rank : job) rank.stop();
  std::this_thread::sleep_for(2s);
  for (const Process& rank : job) {
    rank.resume();
    std::this_thread::sleep_for(100ms);
  }
  progress_->finish = true;
  expect_all_passed(job);
}

TEST_F(MmioFaults, ARankThatIsOnlyLateIsNotDead) {
  run(2, [](Communicator& world) {
    if (world.rank() == 1) std::this_thread::sleep_for(2500ms);
    work_and_close(world);
  });
}

TEST_F(MmioFaults, ARankThatLeftIsKnownWithNoTimeout) {
  const ScopedVariable peer_timeout("TROUPE_PEER_TIMEOUT", "never");
  run(2, [](Communicator& world) {
    if (world.rank() == 1) return;
    std::this_thread::sleep_for(300ms);
    EXPECT_TRUE(blames([&] { world.barrier().get(); }, peer_lost, 1));
  });
}

TEST_F(MmioFaults, ARegionThatIsOverwrittenFailsEveryRankAndSpoilsNoResult) {
  std::vector<Process> job =
      start(3, [&](Communicator& world) { EXPECT_TRUE(error_of([&] { reduce(world); })); });
  ASSERT_TRUE(eventually([&] { return progress_->ready == 3; }));
  // Overwrite from the end, so that the rings are damaged before the control blocks.
  std::fstream region(file_.path(), std::ios::in | std::ios::out | std::ios::binary);
  const std::string junk(4096, 'x');
  for (auto end = static_cast<std::streamoff>(region_bytes); end > 0; end -= std::ssize(junk))
    region.seekp(end - std::ssize(junk)) << junk << std::flush;
  expect_all_passed(job);
}

}  // namespace
}  // namespace troupe::test
