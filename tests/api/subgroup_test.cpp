// `subgroup` and `agree` while no rank dies, and communicators that come and go.
#include <thread>

#include "tests/support/processes.hpp"

namespace troupe::test {
namespace {

using enum ErrorCode;

using Subgroups = ModeTest;

TEST_P(Subgroups, OnlyTheListedRanksCallAndTheyMayRepeatIt) {
  run(5, [](Communicator& world) {
    EXPECT_EQ(world.host_of(4), world.host_of(0));
    const std::vector<int> ranks = world.rank() == 0 ? std::vector{0} : std::vector{4, 1, 3};
    if (world.rank() == 2) return;
    std::vector<Communicator> groups(3);
    for (Communicator& group : groups) group = world.subgroup(ranks);
    for (Communicator& group : groups) {
      EXPECT_EQ(group.job_ranks(), ranks);
      EXPECT_EQ(ranks.at(group.rank()), world.rank());
      expect_working(group);
      group.close();
    }
  });
}

TEST_P(Subgroups, ThreadsMakeThemAtOnceWithDifferentTags) {
  run(3, [](Communicator& world) {
    in_threads(3, [&](int tag) {
      for (int round = 0; round < 3; ++round) {
        int sum = tag;
        world.subgroup(std::array{0, 1, 2}, tag).all_reduce(sum, sum, ReduceOp::sum).get();
        EXPECT_EQ(sum, 3 * tag);
      }
    });
  });
}

TEST_P(Subgroups, RefuseABadList) {
  run(2, [](Communicator& world) {
    const auto refuses = [&](const std::vector<int>& ranks, int tag, const char* text) {
      return fails([&] { (void)world.subgroup(ranks, tag); }, invalid_argument, text);
    };
    EXPECT_TRUE(refuses({0, 1, 2}, 0, "has 2"));
    EXPECT_TRUE(refuses({0, 1, 0}, 0, "twice"));
    EXPECT_TRUE(refuses({1 - world.rank()}, 0, "not in the list"));
    EXPECT_TRUE(refuses({0, 1}, -1, "tag"));
    EXPECT_TRUE(fails([&] { (void)world.host_of(2); }, invalid_argument, "rank is 2"));
    expect_working(world);
    world.close();
    EXPECT_TRUE(fails([&] { world.agree(0); }, closed, "closed"));
  });
}

TEST_P(Subgroups, AgreeLeavesAHealthyCommunicatorAloneAndWorksOnAnAbortedOne) {
  constexpr int size = 6;
  run(size, [&](Communicator& world) {
    const std::vector<int> everyone = world.job_ranks();
    const auto agree_often = [&] {
      for (int round = 0; round < 2 * size; ++round) {
        const Agreement agreed = world.agree(world.rank() == round % size ? round : ~0ULL);
        EXPECT_EQ(agreed.flags, round);
        EXPECT_EQ(agreed.survivors, everyone);
      }
    };
    int received = -1;
    Future<Received> receiving = world.recv(received, any_source);
    agree_often();
    const int rank = world.rank();
    world.send(rank, (rank + 1) % size).get();
    EXPECT_EQ(receiving.get().source, received);
    expect_working(world);
    world.agree(0);
    if (rank == 3) world.abort();
    agree_often();
    EXPECT_TRUE(blames([&] { world.barrier().get(); }, aborted, 3));
    Communicator fresh = world.subgroup(everyone);
    expect_working(fresh);
    EXPECT_EQ(world.shrink().get().size(), size);
  });
}

TEST_P(Subgroups, AMessageOutlivesItsSendersCommunicatorAndNothingLeaks) {
  const auto come_and_go = [](Communicator& world) {
    std::vector<Communicator> kept;
    for (int round = 0; round < 20; ++round) {
      Communicator child = round % 2 == 0 ? world.split(0, 0).get() : world.subgroup(world.job_ranks());
      world.rank() == 0 ? kept.push_back(std::move(child)) : child.send(round, 0).get();
    }
    world.barrier().get();
    for (int round = 0; round < std::ssize(kept); ++round) {
      for (const int source : {1, 2}) {
        int value = -1;
        kept[round].recv(value, source).get();
        EXPECT_EQ(value, round);
      }
    }
  };
  std::vector<Communicator> job = Communicator::in_process(3, {.timeout = never});
  on_each(job, come_and_go);
  const std::size_t descriptors = count_entries("/proc/self/fd");
  on_each(job, come_and_go);
  EXPECT_TRUE(eventually([&] { return count_entries("/proc/self/fd") <= descriptors; }));
}

TROUPE_IN_ALL_MODES(Subgroups);

}  // namespace
}  // namespace troupe::test
