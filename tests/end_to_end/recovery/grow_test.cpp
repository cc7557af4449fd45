// New processes join a running job.
#include <algorithm>
#include <atomic>
#include <random>
#include <set>
#include <thread>

#include "tests/support/processes.hpp"

namespace troupe::test {
namespace {

using enum ErrorCode;

class Growing : public ModeTest {
 protected:
  struct SharedProgress {
    std::atomic<int> waiting;
    std::atomic<int> whole;
    std::atomic<bool> over;
    /// The process that holds each rank. Processes are numbered in the order in which they were started.
    std::array<std::atomic<int>, 8> holder;
  };

  [[nodiscard]] Process start_newcomer(const RankBody& body) const {
    return Process([&] {
      Communicator world = Communicator::from_running_job(root_);
      body(world);
    });
  }

  static void work_and_close(Communicator& world) {
    expect_working(world);
    world.close();
  }

  std::string root_ = unique_root();
  std::shared_ptr<SharedProgress> progress_ = make_shared_with_children<SharedProgress>();
};

TEST_P(Growing, PutsNewcomersLastWhileTheOldCommunicatorWorksOn) {
  const auto expect_grown = [](Communicator& grown) {
    EXPECT_EQ(grown.lineage().old_ranks, (std::vector{0, 1, 2, newcomer, newcomer}));
    Communicator half = grown.split(grown.rank() % 2, 0).get();
    expect_working(half);
    work_and_close(grown);
  };
  const auto body = [&](Communicator& world) {
    Future<Communicator> growing = world.grow(2);
    expect_working(world);
    EXPECT_FALSE(growing.ready());
    EXPECT_TRUE(fails([&] { world.grow(1).get(); }, invalid_argument, "still pending"));
    ++progress_->waiting;
    Communicator grown = growing.get();
    EXPECT_EQ(grown.rank(), world.rank());
    expect_grown(grown);
    work_and_close(world);
  };
  std::vector<Process> job = start_job(3, body, root_);
  job.push_back(start_newcomer(expect_grown));
  ASSERT_TRUE(eventually([&] { return progress_->waiting == 3; }));
  job.push_back(start_newcomer(expect_grown));
  expect_all_passed(job);
}

TEST_P(Growing, TakesOneAtATimeFromASingleRankAtARootOfItsChoice) {
  const auto body = [&](Communicator& world) {
    while (world.size() < 4) world = world.grow(1, {.root = root_}).get();
    work_and_close(world);
  };
  std::vector<Process> job;
  job.reserve(4);
  for (int i = 0; i < 3; ++i) job.push_back(start_newcomer(body));
  job.push_back(std::move(start_job(1, body)[0]));
  expect_all_passed(job);
}

TEST_P(Growing, ThatFindsNobodyOrIsWithdrawnHarmsNothing) {
  std::vector<Process> job = start_job(3, [&](Communicator& world) {
    EXPECT_TRUE(fails([&] { world.grow(0).get(); }, invalid_argument, "grow: count is 0"));
    EXPECT_TRUE(fails([&] { world.grow(1, {.root = "x"}).get(); }, invalid_argument, "root is \"x\""));
    EXPECT_TRUE(fails([&] { world.grow(world.rank() == 2 ? 2 : 1).get(); }, mismatch, "rank 2 has 2"));
    EXPECT_TRUE(fails([&] { world.grow(2, {.timeout = 2s}).get(); }, timeout,
                      "2 of 2 new processes did not come", std::vector<int>()));
    {
      const Future<Communicator> dropped = world.grow(1, {.timeout = never});
      expect_working(world);
    }
    Future<Communicator> pending = world.grow(1, {.timeout = never});
    work_and_close(world);
    EXPECT_TRUE(fails([&] { pending.get(); }, cancelled, "no longer waits"));
  });
  expect_all_passed(job);
}

// Rank 1 is late, so rank 0 is already closing when its grow starts to watch the communicator for failures.
TEST_P(Growing, ThatStartsDuringACloseLeavesNoErrorBehind) {
  std::vector<Process> job = start_job(2, [&](Communicator& world) {
    if (world.rank() == 1) std::this_thread::sleep_for(50ms);
    {
      const Future<Communicator> dropped = world.grow(1, {.timeout = never});
      if (world.rank() == 1) std::this_thread::sleep_for(5ms);
      world.close();
    }
    EXPECT_NO_THROW(world.close());
  });
  expect_all_passed(job);
}

TEST_P(Growing, FailsByNameWhenAnOldRankDiesOrFreezes) {
  const ScopedVariable peer_timeout("TROUPE_PEER_TIMEOUT", "2");
  for (const auto& [victim, code] :
       {std::pair{0, peer_lost}, {2, peer_lost}, {0, peer_silent}, {1, peer_silent}}) {
    progress_->waiting = 0;
    std::vector<Process> job = start_job(3, [&, victim = victim, code = code](Communicator& world) {
      Future<Communicator> growing = world.grow(1, {.timeout = never});
      expect_working(world);
      ++progress_->waiting;
      EXPECT_TRUE(fails([&] { growing.get(); }, code, "", std::vector{victim}));
    });
    ASSERT_TRUE(eventually([&] { return progress_->waiting == 3; }));
    code == peer_lost ? job[victim].kill() : job[victim].stop();
    for (int rank = 0; rank < 3; ++rank) EXPECT_TRUE(rank == victim || job[rank].passed()) << victim;
  }
}

TEST_P(Growing, GoesOnPastProcessesThatAreRefusedOrGiveUp) {
  const auto body = [&](Communicator& world) {
    Future<Communicator> growing = world.grow(2);
    ++progress_->waiting;
    Communicator grown = growing.get();
    work_and_close(grown);
  };
  std::vector<Process> job = start_job(2, body, root_);
  ASSERT_TRUE(eventually([&] { return progress_->waiting == 2; }));
  Process strangers([&] {
    const auto join = [&](const JoinOptions& options) { Communicator::from_running_job(root_, options); };
    EXPECT_TRUE(fails([&] { join({.secret = "another"}); }, access_denied));
    EXPECT_TRUE(fails([&] { join({.strict = true}); }, mismatch, "strict"));
    EXPECT_TRUE(fails([&] { join({.timeout = 200ms}); }, timeout, "a new process gave up"));
    become_rank(1, 2, root_);
    EXPECT_TRUE(fails([] { Communicator::from_env(); }, mismatch, "use from_running_job"));
  });
  ASSERT_TRUE(strangers.passed());
  for (int i = 0; i < 2; ++i) job.push_back(start_newcomer(work_and_close));
  expect_all_passed(job);
}

// Rank 0 of one job, rank 1 of another job and a newcomer all meet at the same root.
TEST_P(Growing, DoesNotMixTwoCommunicatorsAtOneRoot) {
  const auto half = [&](int present) {
    return start_job(2, [&, present](Communicator& world) {
      const bool comes = world.rank() == present;
      Future<Communicator> growing = world.grow(1, {.root = comes ? root_ : unique_root()});
      if (comes) {
        EXPECT_TRUE(fails([&] { growing.get(); }, mismatch, "two communicators"));
        ++progress_->whole;
      }
      ASSERT_TRUE(eventually([&] { return progress_->whole == 2; }));
    });
  };
  std::vector<Process> first = half(0);
  std::vector<Process> second = half(1);
  Process third([&] { EXPECT_TRUE(fails([&] { Communicator::from_running_job(root_); }, mismatch)); });
  expect_all_passed(first);
  expect_all_passed(second);
  EXPECT_TRUE(third.passed());
}

// If the survivors ever split into two groups, the job could not grow back to its full size.
TEST_P(Growing, FollowsAKillAndAShrinkTwentyTimesWithDeathsDuringBoth) {
  constexpr int size = 5;
  const auto live = [&](Communicator& world, int process) {
    for (bool over = false; !over;) {
      const auto step = [&] {
        while (world.size() < size) world = world.grow(1).get();
        std::vector<int> sum{1, progress_->over ? 1 : 0};
        progress_->holder.at(world.rank()) = process;
        std::vector<int> rounds{progress_->waiting.load()};
        world.all_reduce(sum, sum, ReduceOp::sum).get();
        world.all_reduce(rounds, rounds, ReduceOp::min).get();
        EXPECT_EQ(sum[0], size);
        if (world.rank() == 0) progress_->whole = rounds[0];
        over = sum[1] == size;
      };
      if (error_of(step)) world = world.shrink().get();
    }
    world.close();
  };
  progress_->waiting = 1;
  std::vector<Process> all = start_job(size, [&](Communicator& world) { live(world, world.rank()); }, root_);
  int starts = size;
  std::set<int> killed;
  const auto replace = [&](int process) {
    all[process].kill();
    killed.insert(process);
    all.push_back(start_newcomer([&, number = starts++](Communicator& world) { live(world, number); }));
  };

  std::mt19937 random(GTEST_FLAG_GET(random_seed));
  for (int round = 1; round <= 20; ++round) {
    ASSERT_TRUE(eventually([&] { return progress_->whole == round; })) << "round " << round;
    const int first = progress_->holder.at(round % 2 == 0 ? 0 : 1 + random() % (size - 1));
    int second = progress_->holder.at(random() % size);
    replace(first);
    if (second == first) second = starts - 1;
    if (round % 4 != 0) {
      std::this_thread::sleep_for(1us * (random() % 100'000 >> random() % 6));
      replace(second);
    }
    progress_->waiting = round + 1;
  }
  ASSERT_TRUE(eventually([&] { return progress_->whole == 21; }));
  progress_->over = true;
  for (int process = 0; process < starts; ++process)
    EXPECT_TRUE(killed.contains(process) || all[process].passed()) << "process " << process;
}

TROUPE_IN_ALL_MODES(Growing);

}  // namespace
}  // namespace troupe::test
