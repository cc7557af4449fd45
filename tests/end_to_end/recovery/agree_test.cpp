// `agree`, `subgroup` and `split` while ranks are late, dead or frozen, with no timeout to end a wait.
#include <algorithm>
#include <atomic>
#include <numeric>
#include <random>
#include <thread>

#include "tests/support/processes.hpp"

namespace troupe::test {
namespace {

using enum ErrorCode;

class Agreeing : public ModeTest {
 protected:
  static constexpr int max_size = 8;
  struct SharedProgress {
    std::atomic<int> ready;
    std::atomic<bool> over;
    /// For each rank, a hash of all its results.
    std::array<std::atomic<std::uint64_t>, max_size> results;
  };

  /// Returns once every rank is about to run `body`.
  std::vector<Process> start(int size, const RankBody& body) {
    progress_->ready = 0;
    progress_->over = false;
    std::vector<Process> job = start_job(size, [&](Communicator& world) {
      world.barrier().get();
      ++progress_->ready;
      body(world);
    });
    EXPECT_TRUE(eventually([&] { return progress_->ready == size; }));
    return job;
  }
  void await_over() {
    ASSERT_TRUE(eventually([&] { return progress_->over.load(); }));
  }

  std::shared_ptr<SharedProgress> progress_ = make_shared_with_children<SharedProgress>();
  ScopedVariable no_timeout_{"TROUPE_TIMEOUT", "never"};
};

// For what does not depend on the transport, and has to wait out the peer timeout.
class AgreeingSlowly : public Agreeing {
  ScopedVariable peer_timeout_{"TROUPE_PEER_TIMEOUT", "1"};
};

// Each rank clears its own bit, so the flags say who took part.
TEST_P(Agreeing, GivesEverySurvivorTheSameResultsWhileRanksDie) {
  for (int seed = 0; seed < scaled(6); ++seed) {
    std::mt19937 random(seed + 10 * GTEST_FLAG_GET(random_seed));
    std::vector<int> victims(max_size);
    std::iota(victims.begin(), victims.end(), 0);
    std::shuffle(victims.begin() + seed % 3, victims.end(), random);
    std::vector<Process> job = start(max_size, [&](Communicator& world) {
      std::uint64_t hash = 0;
      Agreement agreed;
      do {
        agreed = world.agree(~(1ULL << world.rank()));
        hash = hash * 1'000'003 + agreed.flags;
        for (const int rank : agreed.survivors) {
          ASSERT_EQ(agreed.flags >> rank & 1, 0);
          hash = hash * 31 + rank;
        }
      } while (agreed.survivors.size() > 3);
      progress_->results.at(world.rank()) = hash;
      Communicator survivors = world.subgroup(agreed.survivors);
      world = {};
      expect_working(survivors);
      survivors.close();
    });
    for (int i = 0; i < max_size - 3; ++i) {
      std::this_thread::sleep_for(1us * (random() % 20'000 >> random() % 6));
      job[victims[i]].kill();
    }
    for (int i = max_size - 3; i < max_size; ++i) ASSERT_TRUE(job[victims[i]].passed()) << "seed " << seed;
    for (int i = max_size - 3; i < max_size; ++i)
      EXPECT_EQ(progress_->results.at(victims[i]), progress_->results.at(victims.back())) << "seed " << seed;
  }
}

// This is how MPI's fault-tolerant programs shrink.
TEST_P(Agreeing, ASubgroupThatLosesARankAtAnyMomentCanAgreeInTurn) {
  constexpr int size = 6;
  for (int seed = 0; seed < scaled(6); ++seed) {
    std::mt19937 random(seed + 10 * GTEST_FLAG_GET(random_seed));
    std::vector<int> victims(size);
    std::iota(victims.begin(), victims.end(), 0);
    std::shuffle(victims.begin() + seed % 2, victims.end(), random);
    std::vector<Process> job = start(size, [](Communicator& world) {
      while (world.size() > 3) world = world.subgroup(world.agree(0).survivors);
      EXPECT_EQ(world.size(), 3);
      expect_working(world);
      world.close();
    });
    for (int i = 0; i < size - 3; ++i) {
      std::this_thread::sleep_for(1us * (random() % 30'000 >> random() % 4));
      job[victims[i]].kill();
    }
    for (int i = size - 3; i < size; ++i) ASSERT_TRUE(job[victims[i]].passed()) << "seed " << seed;
  }
}

TEST_P(Agreeing, ASubgroupWithADeadRankHasFailedAndNamesIt) {
  std::vector<Process> job = start(4, [&](Communicator& world) {
    await_over();
    if (world.rank() == 2) return;
    Communicator group = world.subgroup(std::array{3, 1, 0});
    EXPECT_TRUE(blames([&] { group.barrier().get(); }, peer_lost, 2));
    EXPECT_EQ(group.agree(0).survivors, (std::vector{0, 1}));
  });
  job[0].kill();
  progress_->over = true;
  for (const int rank : {1, 2, 3}) EXPECT_TRUE(job[rank].passed());
}

TEST_P(AgreeingSlowly, ARankMayBeLaterThanThePeerTimeout) {
  std::vector<Process> job = start(6, [](Communicator& world) {
    if (world.rank() == 3) std::this_thread::sleep_for(2s);
    if (world.rank() % 3 == 0) {
      Communicator pair = world.subgroup(std::array{3, 0});
      expect_working(pair);
    }
    EXPECT_EQ(world.agree(0).survivors.size(), 6);
    expect_working(world);
    world.close();
  });
  expect_all_passed(job);
}

TEST_P(AgreeingSlowly, TheOthersGoOnWithoutAFrozenRankWhichThenCannot) {
  std::vector<Process> job = start(4, [&](Communicator& world) {
    await_over();
    if (world.rank() == 0) {
      for (int round = 0; round < 2; ++round)
        EXPECT_TRUE(fails([&] { world.agree(0); }, peer_silent, "agree"));
      return;
    }
    Communicator group = world.subgroup(std::array{1, 0, 2, 3});
    EXPECT_TRUE(blames([&] { group.barrier().get(); }, peer_silent, 1));
    EXPECT_EQ(group.agree(0).survivors, (std::vector{0, 2, 3}));
    EXPECT_EQ(world.agree(0).survivors, (std::vector{1, 2, 3}));
  });
  job[0].stop();
  progress_->over = true;
  for (const int rank : {1, 2, 3}) EXPECT_TRUE(job[rank].passed());
  job[0].resume();
  EXPECT_TRUE(job[0].passed());
}

TEST_P(AgreeingSlowly, ASplitNamesARankThatDiesOrFreezesAtAnyMoment) {
  for (int seed = 0; seed < scaled(6); ++seed) {
    std::mt19937 random(seed + 10 * GTEST_FLAG_GET(random_seed));
    const int victim = static_cast<int>(random() % 5);
    const bool freezes = seed % 3 == 0;
    std::vector<Process> job = start(5, [&](Communicator& world) {
      const auto split_for_ever = [&] {
        while (true) world.split(0, -world.rank()).get();
      };
      EXPECT_TRUE(blames(split_for_ever, freezes ? peer_silent : peer_lost, victim));
    });
    std::this_thread::sleep_for(1us * (random() % 20'000));
    freezes ? job[victim].stop() : job[victim].kill();
    for (int rank = 0; rank < 5; ++rank) {
      if (rank != victim) EXPECT_TRUE(job[rank].passed()) << "seed " << seed;
    }
  }
}

TEST_P(AgreeingSlowly, ARankMayDestroyAChildLongBeforeTheOthersUseIt) {
  std::vector<Process> job = start(4, [](Communicator& world) {
    Communicator child = world.subgroup(world.job_ranks());
    int value = 7;
    if (world.rank() == 0) return child.send(value, 3).get();
    std::this_thread::sleep_for(1500ms);
    if (world.rank() == 3) child.recv(value = 0, 0).get();
    EXPECT_EQ(value, 7);
    Communicator rest = child.subgroup(std::array{1, 2, 3});
    expect_working(rest);
    child.close();
  });
  expect_all_passed(job);
}

TEST_P(AgreeingSlowly, CollectivesThatExchangeNoDataStillShowTheirMismatch) {
  std::vector<Process> job = start(2, [](Communicator& world) {
    int value = 0;
    EXPECT_TRUE(fails([&] { world.broadcast(value, 1 - world.rank()).get(); }, mismatch, "root"));
  });
  expect_all_passed(job);
}

TEST_P(AgreeingSlowly, WithATimeoutItNamesARankThatNeverCalls) {
  const ScopedVariable limit("TROUPE_TIMEOUT", runs_slowly() ? "5" : "2");
  std::vector<Process> job = start(2, [&](Communicator& world) {
    if (world.rank() == 0) {
      EXPECT_TRUE(blames([&] { world.agree(0); }, timeout, 1));
      progress_->over = true;
    }
    await_over();
    EXPECT_TRUE(blames([&] { world.barrier().get(); }, timeout, 1));
  });
  expect_all_passed(job);
}

TROUPE_IN_ALL_MODES(Agreeing);
INSTANTIATE_TEST_SUITE_P(In, AgreeingSlowly, testing::Values(all_modes().front()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace troupe::test
