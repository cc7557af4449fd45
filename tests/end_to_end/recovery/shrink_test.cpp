// Shrinking: the survivors continue without the ranks that died or stopped responding.
#include <algorithm>
#include <atomic>
#include <numeric>
#include <random>
#include <thread>

#include "tests/support/processes.hpp"

namespace troupe::test {
namespace {

using enum ErrorCode;

class Shrinking : public ModeTest {
 protected:
  struct SharedProgress {
    std::atomic<int> ready;
    std::atomic<int> done;
    std::atomic<bool> over;
  };

  void await_failure(Communicator& world) {
    expect_working(world);
    std::vector<int> room(1);
    Future<Received> never_sent = world.recv(room, any_source);
    world.barrier().get();
    ++progress_->ready;
    EXPECT_TRUE(error_of([&] { never_sent.get(); }));
  }

  std::shared_ptr<SharedProgress> progress_ = make_shared_with_children<SharedProgress>();
};

TEST_P(Shrinking, GivesTheSurvivorsTheirOldRanksAndTheLastCallOfAll) {
  for (const auto& [size, victims, left] : {std::tuple{2, std::vector{0}, std::vector{1}},
                                            {5, {0, 3}, {1, 2, 4}},
                                            {9, {0, 1, 2, 4, 5, 7, 8}, {3, 6}}}) {
    progress_->ready = 0;
    std::vector<Process> job = start_job(size, [&, left = left](Communicator& world) {
      await_failure(world);
      EXPECT_TRUE(error_of([&] { world.barrier().get(); }));
      EXPECT_EQ(world.calls(), 3);
      Communicator survivors = world.shrink().get();
      EXPECT_EQ(survivors.lineage().old_ranks, left);
      EXPECT_EQ(survivors.lineage().finished_calls, 2);
      EXPECT_EQ(left.at(survivors.rank()), world.rank());
      EXPECT_TRUE(fails([&] { world.shrink().get(); }, closed, "shrunk already"));
      world = {};
      expect_working(survivors);
      survivors.close();
    });
    ASSERT_TRUE(eventually([&, size = size] { return progress_->ready == size; }));
    // Stop all the victims before killing any, so that none takes part in the shrink.
    for (const int victim : victims) job[victim].stop();
    for (const int victim : victims) job[victim].kill();
    for (const int rank : left) EXPECT_TRUE(job[rank].passed()) << "rank " << rank << " of " << size;
  }
}

// Each rank adds its own bit, so a sum says who took part.
TEST_P(Shrinking, GoesOnWhileRanksDieAtAnyMomentOfIt) {
  constexpr int size = 8;
  for (int seed = 0; seed < 10; ++seed) {
    std::mt19937 random(seed + 10 * GTEST_FLAG_GET(random_seed));
    std::vector<int> victims(size);
    std::iota(victims.begin(), victims.end(), 0);
    std::shuffle(victims.begin() + seed % 2, victims.end(), random);
    progress_->ready = 0;
    progress_->over = false;
    std::vector<Process> job = start_job(size, [&](Communicator& world) {
      const int bit = 1 << world.rank();
      std::vector<int> bits(size);
      for (int rank = 0; rank < size; ++rank) bits[rank] = 1 << rank;
      ++progress_->ready;
      for (bool over = false; !over;) {
        std::vector<int> sum{bit, progress_->over ? 1 : 0};
        if (!error_of([&] { world.all_reduce(sum, sum, ReduceOp::sum).get(); })) {
          ASSERT_EQ(sum[0], std::reduce(bits.begin(), bits.end()));
          over = sum[1] == world.size();
          continue;
        }
        world = world.shrink().get();
        std::vector<int> left;
        for (const int old : world.lineage().old_ranks) left.push_back(bits.at(old));
        bits = left;
      }
      EXPECT_EQ(world.size(), 3);
      world.close();
    });
    ASSERT_TRUE(eventually([&] { return progress_->ready == size; }));
    for (int i = 0; i < size - 3; ++i) {
      std::this_thread::sleep_for(1us * (random() % 20'000 >> random() % 6));
      job[victims[i]].kill();
    }
    progress_->over = true;
    for (int i = size - 3; i < size; ++i) ASSERT_TRUE(job[victims[i]].passed()) << "seed " << seed;
  }
}

TEST_P(Shrinking, WaitsForALateRankAndKeepsOneThatOnlyAborted) {
  const ScopedVariable peer_timeout("TROUPE_PEER_TIMEOUT", "1");
  std::vector<Process> job = start_job(3, [](Communicator& world) {
    error_of([&] { world.barrier().get(); });
    if (world.rank() == 2) world.abort();
    if (world.rank() == 1) std::this_thread::sleep_for(2s);
    Communicator all = world.shrink().get();
    EXPECT_EQ(all.size(), 3);
    expect_working(all);
  });
  expect_all_passed(job);
}

TEST_P(Shrinking, NamesARankThatNeverCallsIt) {
  std::vector<Process> job = start_job(2, [&](Communicator& world) {
    if (world.rank() == 0) {
      EXPECT_TRUE(blames([&] { world.shrink({.timeout = 300ms}).get(); }, timeout, 1));
      progress_->over = true;
    }
    ASSERT_TRUE(eventually([&] { return progress_->over.load(); }));
  });
  expect_all_passed(job);
}

TEST_P(Shrinking, DoesNotBlameItsLeaderForARankThatNeverCallsIt) {
  std::vector<Process> job = start_job(3, [&](Communicator& world) {
    // A shrink would fail a rank that was still joining.
    error_of([&] { world.barrier().get(); });
    if (world.rank() == 0) error_of([&] { world.shrink().get(); });
    if (world.rank() == 1) {
      EXPECT_TRUE(
          fails([&] { world.shrink({.timeout = 3s}).get(); }, timeout, "which leads it", std::vector<int>()));
      progress_->over = true;
    }
    ASSERT_TRUE(eventually([&] { return progress_->over.load(); }));
  });
  expect_all_passed(job);
}

class Quorum : public Shrinking {
 protected:
  /// Stops some ranks until the rest have tried to shrink, and then resumes them.
  void split(int size, const std::vector<int>& stopped, bool allow_minority, bool rest_go_on) {
    progress_->ready = progress_->done = 0;
    progress_->over = false;
    const int rest = size - static_cast<int>(stopped.size());
    std::vector<Process> job = start_job(size, [&](Communicator& world) {
      await_failure(world);
      const bool was_stopped = std::ranges::count(stopped, world.rank()) > 0;
      Communicator survivors;
      const auto shrink = [&] {
        survivors = world.shrink({.allow_minority = allow_minority && !was_stopped}).get();
      };
      if (rest_go_on && !was_stopped) {
        shrink();
        EXPECT_EQ(survivors.size(), rest);
        expect_working(survivors);
        world = {};
      } else if (rest_go_on || !was_stopped) {
        EXPECT_TRUE(fails(shrink, peer_silent, "shrink: "));
      }
      ++progress_->done;
      ASSERT_TRUE(eventually([&] { return progress_->done == size; }));
    });
    ASSERT_TRUE(eventually([&] { return progress_->ready == size; }));
    for (const int rank : stopped) job[rank].stop();
    ASSERT_TRUE(eventually([&] { return progress_->done == rest; }));
    for (const int rank : stopped) job[rank].resume();
    expect_all_passed(job);
  }

 private:
  ScopedVariable peer_timeout_{"TROUPE_PEER_TIMEOUT", "1"};
};

TEST_P(Quorum, AMajorityGoesOnAndTheOthersCannot) { split(5, {0, 3}, false, true); }
TEST_P(Quorum, AMinorityGoesOnOnlyIfAllowed) {
  split(3, {1, 2}, false, false);
  split(3, {1, 2}, true, true);
}
TEST_P(Quorum, AHalfGoesOnOnlyWithTheLowestRank) {
  split(4, {1, 2}, false, true);
  split(4, {0, 3}, false, false);
}

// Rank 7 has no connection to ranks 2 and 4, so it cannot learn that they continued without it before they
// exited.
TEST_P(Quorum, ARankThatWakesAfterTheOthersHaveGoneOnAndEndedDoesNotGoOn) {
  std::vector<Process> job = start_job(8, [&](Communicator& world) {
    await_failure(world);
    if (world.rank() == 7) {
      EXPECT_TRUE(fails([&] { world.shrink().get(); }, peer_silent, "shrink: "));
    } else {
      EXPECT_EQ(world.shrink().get().lineage().old_ranks, (std::vector{2, 4}));
    }
  });
  ASSERT_TRUE(eventually([&] { return progress_->ready == 8; }));
  for (const int rank : {7, 0, 1, 3, 5, 6}) job[rank].stop();
  for (const int rank : {0, 1, 3, 5, 6}) job[rank].kill();
  for (const int rank : {2, 4}) EXPECT_TRUE(job[rank].passed());
  job[7].resume();
  EXPECT_TRUE(job[7].passed());
}

TEST_P(Quorum, OneOfTwoGoesOnWhenTheOtherDiesWellAfterBothWereSuspended) {
  std::vector<Process> job = start_job(2, [&](Communicator& world) {
    await_failure(world);
    EXPECT_EQ(world.shrink().get().size(), 1);
  });
  ASSERT_TRUE(eventually([&] { return progress_->ready == 2; }));
  for (Process& rank : job) rank.stop();
  std::this_thread::sleep_for(1200ms);
  for (Process& rank : job) rank.resume();
  std::this_thread::sleep_for(3s);
  job[0].kill();
  EXPECT_TRUE(job[1].passed());
}

TROUPE_IN_ALL_MODES(Shrinking);
TROUPE_IN_ALL_MODES(Quorum);

}  // namespace
}  // namespace troupe::test
