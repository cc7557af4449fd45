// Jobs that the same processes join separately share one thread and one connection to each peer, and must
// still behave as separate jobs.
#include <gmock/gmock.h>
#include <unistd.h>

#include <atomic>
#include <fstream>
#include <latch>
#include <sstream>
#include <thread>

#include "tests/support/cases.hpp"
#include "tests/support/connections.hpp"
#include "tests/support/files.hpp"
#include "tests/support/processes.hpp"

namespace troupe::test {
namespace {

using testing::HasSubstr;

int threads_named(const std::string& wanted) {
  int count = 0;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string name;
    std::ifstream(task.path() / "comm") >> name;
    count += name == wanted ? 1 : 0;
  }
  return count;
}

// Each engine has one progress thread, which names itself only once it runs.
testing::AssertionResult has_engines(int count) {
  if (eventually([&] { return threads_named("troupe-progress") == count; }, 5s))
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << "there are " << threads_named("troupe-progress");
}

class Sharing : public ModeTest {
 protected:
  // Joins the job that meets at a root of this name.
  [[nodiscard]] Communicator join(const std::string& name, int rank, int size,
                                  const JoinOptions& options = {}) const {
    become_rank(rank, size, root_ + name);
    return Communicator::from_env(options);
  }

  [[nodiscard]] Communicator join_like(const Communicator& world, const std::string& name,
                                       const JoinOptions& options = {}) const {
    return join(name, world.rank(), world.size(), options);
  }

  static void run_job(int size, const RankBody& body) {
    std::vector<Process> job = start_job(size, body);
    expect_all_passed(job);
  }

  const std::string root_ = unique_root();
};

TEST_P(Sharing, ManyJoinsAddNoThreadAndNoDescriptor) {
  run_job(3, [&](Communicator& world) {
    const std::size_t listeners = own_listeners().size();
    expect_working(world);
    const std::size_t descriptors = count_entries("/proc/self/fd");
    std::vector<Communicator> groups;
    for (int i = 0; i < 20; ++i) {
      groups.push_back(join(std::to_string(i), (world.rank() + i) % 3, 3));
      expect_working(groups.back());
    }
    EXPECT_TRUE(has_engines(1));
    EXPECT_EQ(own_listeners().size(), listeners);
    // A connection to a peer may open further sockets, but not one for each communicator.
    EXPECT_TRUE(eventually([&] { return count_entries("/proc/self/fd") < descriptors + 8; }, 5s));
    for (Communicator& group : groups) group.close();
    world.close();
  });
}

TEST_P(Sharing, ASubsetInAnotherOrderOutlivesTheFirstJob) {
  run_job(4, [&](Communicator& world) {
    const int old_rank = world.rank();
    Communicator group = old_rank == 1 ? Communicator() : join("a", std::array{2, -1, 1, 0}[old_rank], 3);
    world.close();
    world = {};
    if (!group) return;
    std::vector<int> old_ranks(3);
    const std::array own{old_rank};
    group.all_gather(own, old_ranks).get();
    EXPECT_EQ(old_ranks, (std::vector{3, 2, 0}));
    Communicator half = group.split(group.rank() / 2, -group.rank()).get();
    expect_working(half);
    for (int seed = 0; seed < 5; ++seed) EXPECT_TRUE(run_case(random_case(seed, group, false, 4096), group));
    Communicator third = join_like(group, "b");
    expect_working(third);
    EXPECT_TRUE(has_engines(1));
    for (Communicator* each : {&third, &half, &group}) each->close();
  });
}

TEST_P(Sharing, AnAbortOrAMismatchLeavesTheOthersWorking) {
  run_job(3, [&](Communicator& world) {
    Communicator first = join_like(world, "a");
    Communicator second = join_like(world, "b");
    first.barrier().get();
    second.barrier().get();
    if (world.rank() == 1) world.abort();
    EXPECT_TRUE(blames([&] { world.barrier().get(); }, ErrorCode::aborted, 1));
    std::vector<int> values(first.rank() + 1);
    EXPECT_TRUE(fails([&] { first.all_reduce(values, values, ReduceOp::sum).get(); }, ErrorCode::mismatch));
    expect_working(second);
    Communicator third = join_like(world, "c");
    expect_working(third);
    EXPECT_TRUE(has_engines(1));
    third.close();
    second.close();
  });
}

TEST_P(Sharing, TheTimeoutAndStrictModeAreEachJobsOwn) {
  run_job(2, [&](Communicator& world) {
    Communicator hasty = join_like(world, "a", {.timeout = Seconds(runs_slowly() ? 10 : 2), .strict = true});
    EXPECT_TRUE(has_engines(1));
    EXPECT_LT(algorithms_for(hasty, Kind::all_reduce).size(), algorithms_for(world, Kind::all_reduce).size());
    Communicator child = hasty.split(0, 0).get();
    Communicator survivors = child.shrink().get();
    std::array<int, 1> word{};
    if (world.rank() == 0) {
      Future<void> patient = world.barrier();
      Future<void> lonely = survivors.barrier();
      ASSERT_TRUE(lonely.wait_for(hang_limit / 2));
      EXPECT_TRUE(fails([&] { lonely.get(); }, ErrorCode::timeout));
      EXPECT_FALSE(patient.ready());
      world.send(word, 1).get();
      patient.get();
    } else {
      world.recv(word, 0).get();
      world.barrier().get();
    }
    hasty.close();
    world.close();
  });
}

TEST_P(Sharing, TheTopologyAndTheAlgorithmsAreEachJobsOwn) {
  const Folder folder;
  const std::string table =
      folder.write("table.json", R"({"version": "1.0", "server_count": "2", "server_list": [
      {"server_id": "a", "device": [{"device_id": "0", "rank_id": "0"}]},
      {"server_id": "b", "device": [{"device_id": "0", "rank_id": "1"}]}]})");
  run_job(2, [&](Communicator& world) {
    const ScopedVariable ranks("TROUPE_RANK_TABLE", table);
    const ScopedVariable algorithm("TROUPE_ALGORITHM", "ring");
    Communicator other = join_like(world, "a");
    EXPECT_TRUE(has_engines(1));
    EXPECT_THAT(other.choice("all_reduce", 8).job, HasSubstr("2x1"));
    EXPECT_EQ(other.choice("all_reduce", 8).chosen.algorithm, "ring");
    EXPECT_THAT(world.choice("all_reduce", 8).job, testing::Not(HasSubstr("2x1")));
    EXPECT_NE(world.choice("all_reduce", 8).chosen.algorithm, "ring");
    expect_working(other);
    other.close();
    world.close();
  });
}

TEST_P(Sharing, OtherSettingsOnOneRankGiveAllAnotherEngine) {
  run_job(2, [&](Communicator& world) {
    Communicator secret = join_like(world, "a", {.secret = "another"});
    EXPECT_TRUE(has_engines(2));
    std::optional<ScopedVariable> patience;
    if (world.rank() == 1) patience.emplace("TROUPE_PEER_TIMEOUT", "31");
    Communicator patient = join_like(world, "b");
    EXPECT_TRUE(has_engines(3));
    for (Communicator* each : {&secret, &patient, &world}) {
      expect_working(*each);
      each->close();
    }
  });
}

TEST_P(Sharing, AJobWithAnOutsiderOrAForkedChildHasItsOwnEngine) {
  run_job(2, [&](Communicator& world) {
    const auto play = [&](int rank, int engines) {
      Communicator pair = join("a", rank, 2);
      expect_working(pair);
      EXPECT_TRUE(has_engines(engines));
      pair.close();
    };
    if (world.rank() == 0) play(0, 2);
    if (world.rank() == 1) {
      EXPECT_TRUE(Process([&] { play(1, 1); }).passed());
    }
    expect_working(world);
    world.close();
  });
}

TEST_P(Sharing, ADeathFailsOnlyTheJobsOfTheDeadRankWhichCanShrink) {
  run_job(3, [&](Communicator& world) {
    const int rank = world.rank();
    Communicator all = join("all", 2 - rank, 3);
    Communicator pair = rank < 2 ? join("pair", rank, 2) : Communicator();
    EXPECT_TRUE(has_engines(1));
    std::array<int, 1> word{};
    if (rank == 2) {
      for (int peer = 0; peer < 2; ++peer) world.recv(word, peer).get();
      _exit(HasFailure() ? 1 : 0);
    }
    // The send may learn of the death before it finishes.
    error_of([&] { world.send(word, 2).get(); });
    EXPECT_TRUE(blames([&] { all.barrier().get(); }, ErrorCode::peer_lost, 0));
    expect_working(pair);
    Communicator survivors = all.shrink().get();
    EXPECT_EQ(survivors.lineage().old_ranks, (std::vector{1, 2}));
    expect_working(survivors);

    Communicator fresh = join("fresh", rank, 2);
    EXPECT_TRUE(has_engines(2));
    expect_working(fresh);
    for (Communicator* each : {&fresh, &survivors, &pair}) each->close();
  });
}

TEST_P(Sharing, AFailedJoinLeavesTheFirstJobWorking) {
  run_job(2, [&](Communicator& world) {
    EXPECT_TRUE(fails([&] { (void)join_like(world, "a", {.strict = world.rank() == 0}); },
                      ErrorCode::mismatch, "strict"));
    expect_working(world);
    Communicator again = join_like(world, "b");
    expect_working(again);
    EXPECT_TRUE(has_engines(1));
    again.close();
    world.close();
  });
}

TEST_P(Sharing, ARankThatFreezesOnceAnEngineIsChosenFailsOnlyThatJoin) {
  const auto stage = make_shared_with_children<std::atomic<int>>();
  std::vector<Process> job = start_job(3, [&](Communicator& world) {
    world.barrier().get();
    if (world.rank() == 1) *stage = 1;
    if (world.rank() == 2) {
      ASSERT_TRUE(eventually([&] { return *stage == 2; }));
    }
    const Seconds timeout = world.rank() == 2 ? 500ms : hang_limit / 3;
    const std::optional<Error> error = error_of([&] { (void)join_like(world, "a", {.timeout = timeout}); });
    ASSERT_TRUE(error);
    if (world.rank() == 2) {
      EXPECT_THAT(error->what(), HasSubstr("rank 1 did not join"));
      *stage = 3;
    }
    Communicator again = join_like(world, "b");
    EXPECT_TRUE(has_engines(1));
    for (Communicator* each : {&again, &world}) {
      expect_working(*each);
      each->close();
    }
  });
  ASSERT_TRUE(eventually([&] { return *stage == 1; }));
  std::this_thread::sleep_for(200ms);  // for rank 1 to send its Hello
  job[1].stop();
  *stage = 2;
  ASSERT_TRUE(eventually([&] { return *stage == 3; }));
  job[1].resume();
  expect_all_passed(job);
}

TEST_P(Sharing, TheFirstJobMayEndWhileTheSecondIsJoining) {
  run_job(2, [&](Communicator& world) {
    const int rank = world.rank();
    std::optional<Communicator> second;
    std::jthread joining;
    if (rank == 0) {
      joining = std::jthread([&] { second = join("a", 0, 2); });
      ASSERT_TRUE(eventually([] { return threads_named("troupe-root") == 1; }));
    }
    world.close();
    if (rank == 0) {
      world = {};
      joining.join();
    } else {
      std::this_thread::sleep_for(100ms);
      second = join("a", 1, 2);
    }
    expect_working(second.value());
    EXPECT_TRUE(has_engines(1));
    second.value().close();
  });
}

TEST_P(Sharing, ASharedJobGrowsAtItsOwnRoot) {
  Process newcomer([&] {
    Communicator grown = Communicator::from_running_job(root_ + "a");
    expect_working(grown);
    grown.close();
  });
  run_job(2, [&](Communicator& world) {
    Communicator second = join("a", 1 - world.rank(), 2);
    setenv("TROUPE_ROOT", (root_ + "elsewhere").c_str(), 1);
    Communicator grown = second.grow(1).get();
    EXPECT_EQ(grown.rank(), second.rank());
    for (Communicator* each : {&grown, &second, &world}) {
      expect_working(*each);
      each->close();
    }
  });
  EXPECT_TRUE(newcomer.passed());
}

TEST_P(Sharing, AFailureRecordCallsItJoined) {
  const Folder folder;
  const ScopedVariable record("TROUPE_RECORD", folder.path("record"));
  run_job(2, [&](Communicator& world) {
    Communicator second = join("a", 1 - world.rank(), 2);
    world.barrier().get();
    if (second.rank() == 0) second.abort();
    EXPECT_TRUE(fails([&] { second.barrier().get(); }, ErrorCode::aborted));
    world.close();
  });
  std::stringstream text;
  text << std::ifstream(folder.path("record")).rdbuf();
  EXPECT_THAT(text.str(), HasSubstr("joined communicator, rank 1 of 2, failed: rank 0 aborted"));
}

TEST_P(Sharing, RanksThatAreThreadsEachGetAPlace) {
  Process process([] {
    const auto join_all = [](int size) {
      const RootInfo root = RootInfo::create("127.0.0.1");
      std::vector<Communicator> ranks(size);
      in_threads(size, [&](int rank) { ranks[rank] = Communicator::from_root_info(root, rank, size); });
      on_each(ranks, expect_working);
      return ranks;
    };
    const std::vector<Communicator> apart = Communicator::in_process(3);
    const std::vector<Communicator> first = join_all(3);
    EXPECT_TRUE(has_engines(6));
    const std::vector<Communicator> same = join_all(3);
    const std::vector<Communicator> fewer = join_all(2);
    EXPECT_TRUE(has_engines(6));
    const std::vector<Communicator> more = join_all(4);
    EXPECT_TRUE(has_engines(10));
    const std::vector<Communicator> also_apart = Communicator::in_process(2);
    EXPECT_TRUE(has_engines(12));
  });
  EXPECT_TRUE(process.passed());
}

TROUPE_IN_ALL_MODES(Sharing);

TEST(ManyCommunicators, ShareTheThreadsThatRunTheirContinuations) {
  Process process([] {
    std::vector<Communicator> alone = Communicator::in_process(1);
    const std::size_t before = count_entries("/proc/self/task");
    std::size_t max_threads = 0;
    std::vector<Communicator> splits(scaled(1000));
    for (Communicator& split : splits) split = alone[0].split(0, 0).get();
    for (Communicator& split : splits) {
      split.barrier().then([] {}).get();
      max_threads = std::max(max_threads, count_entries("/proc/self/task"));
    }
    EXPECT_LT(max_threads, before + 20);
  });
  EXPECT_TRUE(process.passed());
}

TEST(ManyCommunicators, DoNotWaitForEachOthersContinuations) {
  Process process([] {
    constexpr int count = 30;
    std::vector<Communicator> alone = Communicator::in_process(1);
    std::vector<Communicator> splits;
    std::latch all_running(count);
    std::vector<Future<void>> futures;
    for (int i = 0; i < count; ++i) {
      splits.push_back(alone[0].split(0, 0).get());
      futures.push_back(splits.back().barrier().then([&] { all_running.arrive_and_wait(); }));
    }
    when_all(std::move(futures)).get();
  });
  EXPECT_TRUE(process.passed());
}

}  // namespace
}  // namespace troupe::test
