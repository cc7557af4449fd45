// How communicators begin, split and end, and which arguments they refuse.
#include <algorithm>
#include <span>
#include <thread>

#include "tests/support/cases.hpp"
#include "tests/support/processes.hpp"

namespace troupe::test {
namespace {

using enum ErrorCode;
using Communicators = ModeTest;

// The rank in `world` of each of `group`'s ranks.
std::vector<int> members(Communicator& group, int world_rank) {
  std::vector<int> ranks(group.size(), world_rank);
  group.all_gather(std::span(ranks).subspan(group.rank(), 1), ranks).get();
  return ranks;
}

TEST_P(Communicators, SplitOrdersByKeyAndThenByRank) {
  run(7, [](Communicator& world) {
    const int rank = world.rank();
    constexpr std::array colors{4, 1'000'000, 4, no_color, 4, 1'000'000, 0};
    constexpr std::array keys{5, 0, -3, 0, 5, -1, 0};
    const std::vector<std::vector<int>> expected{{2, 0, 4}, {5, 1}, {2, 0, 4}, {}, {2, 0, 4}, {5, 1}, {6}};
    Communicator group = world.split(colors.at(rank), keys.at(rank)).get();
    EXPECT_EQ(group ? members(group, rank) : std::vector<int>(), expected[rank]);
    expect_working(world);
  });
}

TEST_P(Communicators, SplitsNestOverlapInTimeAndOutliveTheirParent) {
  run(8, [](Communicator& world) {
    const int rank = world.rank();
    Future<Communicator> pending_half = world.split(rank / 4, 0);
    Future<Communicator> pending_pair = world.split(rank % 4, 0);
    world = {};
    Communicator pair = pending_pair.get();
    Communicator quarter = pending_half.get().split(rank % 2, 0).get();
    EXPECT_EQ(members(pair, rank), (std::vector{rank % 4, rank % 4 + 4}));
    EXPECT_EQ(members(quarter, rank), (std::vector{rank & 5, rank | 2}));
  });
}

TEST_P(Communicators, SplitsInheritStrictMode) {
  const auto body = [](Communicator& world) {
    Communicator reversed = world.split(0, -world.rank()).get();
    EXPECT_EQ(algorithms_for(reversed, Kind::all_reduce), algorithms_for(world, Kind::all_reduce));
    EXPECT_TRUE(run_case({.ranks = 4, .strict = true, .count = 200'000}, reversed));
  };
  run(4, body, {.strict = true});
}

TEST_P(Communicators, AbortFailsPendingAndLaterCallsEverywhereButInNoOtherGroup) {
  run(6, [](Communicator& world) {
    Communicator group = world.split(0, 0).get();
    std::vector<int> room(1);
    Future<Received> receive = group.recv(room, any_source);
    Future<void> barrier = world.rank() == 4 ? Future<void>() : group.barrier();
    world.barrier().get();
    if (world.rank() == 4) group.abort();
    EXPECT_TRUE(blames([&] { receive.get(); }, aborted, 4));
    EXPECT_TRUE(blames([&] { (barrier.valid() ? std::move(barrier) : group.barrier()).get(); }, aborted, 4));
    EXPECT_TRUE(blames([&] { group.split(0, 0).get(); }, aborted, 4));
    group.close();
    expect_working(world);
  });
}

TEST_P(Communicators, StuckGroupsMayBeAbortedInEitherOrder) {
  run(2, [](Communicator& world) {
    std::array groups{world.split(0, 0).get(), world.split(0, 0).get()};
    Future<void> stuck = groups.at(world.rank()).barrier();
    world.barrier().get();
    groups.at(1 - world.rank()).abort();
    groups.at(world.rank()).abort();
    EXPECT_TRUE(fails([&] { stuck.get(); }, aborted));
    expect_working(world);
  });
}

TEST_P(Communicators, CloseFinishesCallsCancelsReceivesAndRefusesMore) {
  run(3, [](Communicator& world) {
    std::vector<int> values(300'000, 1);
    std::vector<int> room(1);
    Future<void> sum = world.all_reduce(values, values, ReduceOp::sum);
    Future<Received> receive = world.recv(room, world.rank());
    world.close();
    EXPECT_TRUE(sum.ready());
    EXPECT_EQ(values.back(), 3);
    EXPECT_TRUE(fails([&] { receive.get(); }, cancelled));
    EXPECT_TRUE(fails([&] { world.barrier().get(); }, closed));
    world.close();
  });
}

TEST_P(Communicators, CloseCancelsASendToSelfThatNoReceiveCanMatch) {
  run(2, [](Communicator& world) {
    const std::vector<int> values(300'000, 1);
    std::vector<int> room(values.size());
    Future<void> unmatched = world.send(values, world.rank(), 1);
    Future<void> matched = world.send(values, world.rank(), 2);
    // The receive then matches at once, so the close comes while the send waits to be told of that.
    world.probe(world.rank(), 2).get();
    Future<Received> receive = world.recv(room, world.rank(), 2);
    Future<void> just_made = world.send(values, world.rank(), 3);
    world.close();
    EXPECT_TRUE(fails([&] { unmatched.get(); }, cancelled, "send with tag 1"));
    EXPECT_TRUE(fails([&] { just_made.get(); }, cancelled, "send with tag 3"));
    matched.get();
    receive.get();
    EXPECT_EQ(room, values);
  });
}

TEST_P(Communicators, CloseDeliversMessagesToSelfWhoseReceivesAreMade) {
  for (const std::size_t count : {1, 300'000}) {
    run(1, [count](Communicator& world) {
      const std::vector<int> values(count, 1);
      std::vector<int> posted_first(count);
      std::vector<int> posted_last(count);
      int room = 0;
      Future<Received> unmatched = world.recv(room, any_source, 3);
      world.recv(posted_first, 0, 1).detach(nullptr);
      for (const int tag : {1, 2}) world.send(values, 0, tag).detach(nullptr);
      world.recv(posted_last, any_source, 2).detach(nullptr);
      world.close();
      EXPECT_EQ(posted_first, values);
      EXPECT_EQ(posted_last, values);
      EXPECT_TRUE(fails([&] { unmatched.get(); }, cancelled));
    });
  }
}

TEST_P(Communicators, CloseFinishesAnEmptySendToSelfThatWaitedForItsReceive) {
  run(1, [](Communicator& world) {
    std::vector<int> nothing;
    // These use up the room for buffered messages, so the next send waits for its receive.
    for (int i = 0; i < 8192; ++i) world.send(nothing, 0, 1).get();
    Future<void> send = world.send(nothing, 0, 2);
    world.probe(0, 2).get();
    EXPECT_FALSE(send.ready());
    Future<Received> receive = world.recv(nothing, 0, 2);
    world.close();
    send.get();
    EXPECT_EQ(receive.get().tag, 2);
  });
}

TEST_P(Communicators, ARankThatLeavesEarlyIsNamed) {
  for (int leaver = 0; leaver < 6; ++leaver) {
    run(6, [leaver](Communicator& world) {
      if (world.rank() == leaver) {
        if (leaver % 2 == 0) std::this_thread::sleep_for(20ms);
        world = {};
        return;
      }
      EXPECT_TRUE(blames([&] { expect_working(world); }, peer_lost, leaver));
    });
  }
}

TEST_P(Communicators, RanksMayLeaveAsSoonAsTheirOwnPartIsDone) {
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    run(2 + static_cast<int>(seed % 5), [seed](Communicator& world) {
      if (seed % 10 != 0) {
        EXPECT_TRUE(run_case(random_case(seed, world, false, 64U << 10), world));
      }
      world = {};
    });
  }
}

TEST_P(Communicators, LeaveNoDescriptorThreadOrSharedMemoryBehind) {
  const std::size_t descriptors = count_entries("/proc/self/fd");
  const std::size_t threads = count_entries("/proc/self/task");
  for (int round = 0; round < 10; ++round) {
    std::vector<Communicator> ranks = Communicator::in_process(3);
    on_each(ranks, [](Communicator& world) {
      Communicator group = world.split(world.rank() % 2, 0).get();
      expect_working(group);
    });
    if (round % 2 == 0) ranks[0].abort();
  }
  EXPECT_TRUE(eventually([&] { return count_entries("/proc/self/fd") <= descriptors; }));
  // Idle continuation threads also exit by themselves, but only after longer than this.
  EXPECT_TRUE(eventually([&] { return count_entries("/proc/self/task") <= threads; }, 1s));
  EXPECT_EQ(proc_field_bytes("/proc/self/status", "RssShmem:"), 0);
}

TEST_P(Communicators, JoinFromARootInfoThatTravelledAsText) {
  const std::string text = RootInfo::create("127.0.0.1").text();
  EXPECT_TRUE(std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; }));
  EXPECT_EQ(RootInfo::from_text(text + "\n").text(), text);
  in_threads(3, [&](int rank) {
    Communicator world = Communicator::from_root_info(RootInfo::from_text(text), rank, 3);
    EXPECT_EQ(world.rank(), rank);
    expect_working(world);
  });
}

TROUPE_IN_ALL_MODES(Communicators);

void expect_refusal(const std::string& words, const std::function<Future<void>()>& call) {
  // The call itself must throw, instead of returning a failed future.
  EXPECT_TRUE(fails([&] { call().detach(0); }, invalid_argument, words)) << words;
}

TEST(Arguments, BadOnesAreNamedAndNothingIsSent) {
  std::vector<Communicator> ranks = Communicator::in_process(2, {.timeout = hang_limit});
  Communicator& world = ranks[0];
  std::vector<int> two(2);
  std::vector<int> four(4);
  std::vector<int> other(4);
  std::vector<float> floats(4);
  const std::span<int> all(four);
  constexpr ReduceOp sum = ReduceOp::sum;
  const auto ints = [](void* data, std::size_t count) { return View(data, count, DataType::int32); };

  expect_refusal("all_reduce: out has 2 elements", [&] { return world.all_reduce(four, two, sum); });
  expect_refusal("out holds fp32", [&] { return world.all_reduce(four, floats, sum); });
  expect_refusal("op is bit_or", [&] { return world.all_reduce(floats, floats, ReduceOp::bit_or); });
  expect_refusal("overlap", [&] { return world.all_reduce(all.first(3), all.last(3), sum); });
  expect_refusal("in is null", [&] { return world.all_reduce(ints(nullptr, 4), four, sum); });
  expect_refusal("memory holds", [&] { return world.broadcast(ints(four.data(), SIZE_MAX), 0); });
  expect_refusal("buffer is not aligned",
                 [&] { return world.broadcast(ints(reinterpret_cast<char*>(four.data()) + 1, 1), 0); });
  expect_refusal("root is 2", [&] { return world.broadcast(four, 2); });
  expect_refusal("root is -1", [&] { return world.reduce(four, four, sum, -1); });
  expect_refusal("gather: out has 4", [&] { return world.gather(four, other, 0); });
  expect_refusal("overlap", [&] { return world.all_gather(all.last(2), four); });
  expect_refusal("scatter: in has 4", [&] { return world.scatter(four, other, 0); });
  expect_refusal("overlap", [&] { return world.reduce_scatter(four, all.last(2), sum); });
  expect_refusal("cannot share equally", [&] { return world.all_to_all(all.first(3), all.first(3)); });
  expect_refusal("out_parts has 3 counts", [&] { return world.all_gatherv(two, four, {2, 1, 1}); });
  expect_refusal("out_parts gives rank 1", [&] { return world.all_gatherv(two, four, {2, 3}); });
  expect_refusal("out_parts gives rank 1",
                 [&] { return world.all_gatherv(two, four, Partition({2, 2}, {0, SIZE_MAX})); });
  expect_refusal("out_parts overlap",
                 [&] { return world.all_gatherv(two, four, Partition({2, 2}, {0, 1})); });
  expect_refusal("out has 2 elements", [&] { return world.reduce_scatterv(four, {1, 3}, two, sum); });
  // In place, this rank's result would overwrite input that it has yet to send.
  expect_refusal("in_parts overlap",
                 [&] { return world.reduce_scatterv(four, Partition({2, 2}, {0, 1}), all.first(2), sum); });
  expect_refusal("out_parts expects 2", [&] { return world.all_to_allv(four, {1, 3}, other, {2, 2}); });
  expect_refusal("must be the same", [&] { return world.all_to_allv(four, {1, 3}, four, {1, 2}); });
  expect_refusal("peer is -1", [&] { return world.send(four, any_source); });
  expect_refusal("tag is -2", [&] { return world.send(four, 1, -2); });
  expect_refusal("algorithm", [&] { return world.send(four, 1, 0, {.algorithm = "ring"}); });
  expect_refusal("\"rung\"", [&] { return world.barrier({.algorithm = "rung"}); });
  expect_refusal("timeout", [&] { return world.barrier({.timeout = -1s}); });
  expect_refusal("source is 2", [&] { return when_all(world.batch({Send{four, 1}, Recv{other, 2}})); });
  expect_refusal("color is -2", [&] { return when_all(world.split(-2, 0)); });
  expect_refusal("empty", [] { return Communicator().barrier(); });

  on_each(ranks, expect_working);
  EXPECT_TRUE(fails([&] { ranks[1].recv(four, 0, 0, {.timeout = 10ms}).get(); }, timeout));
}

TEST(Arguments, BadOnesToAJoinAreNamed) {
  const RootInfo root = RootInfo::create("127.0.0.1", {.timeout = 1ms});
  EXPECT_TRUE(fails([] { Communicator::in_process(0); }, invalid_argument, "size is 0"));
  EXPECT_TRUE(
      fails([] { Communicator::in_process(2, {.transport = "pigeon"}); }, invalid_argument, "pigeon"));
  EXPECT_TRUE(fails([&] { Communicator::from_root_info(root, 2, 2); }, invalid_argument, "rank is 2"));
  EXPECT_TRUE(fails([&] { Communicator::from_root_info(root, 0, -1); }, invalid_argument, "size is -1"));
  const std::string keyless = R"({"hosts":[],"key":"","local_name":"","port":0})";
  for (const std::string& text : {std::string(), std::string("[]"), root.text().substr(0, 40), keyless}) {
    EXPECT_TRUE(fails([&] { RootInfo::from_text(text); }, invalid_argument, "text")) << text;
  }
  const ScopedVariable timeout_text("TROUPE_TIMEOUT", "soon");
  EXPECT_TRUE(fails([] { Communicator::from_env(); }, invalid_argument, "TROUPE_TIMEOUT"));
}

}  // namespace
}  // namespace troupe::test
