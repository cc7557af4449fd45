// Prepared calls. The property tests also start each kind of call as a prepared one.
#include "tests/support/errors.hpp"
#include "tests/support/ranks.hpp"

namespace troupe::test {
namespace {

using enum ErrorCode;
using PreparedCalls = ModeTest;

TEST_P(PreparedCalls, UseWhatTheirBuffersHoldAtEachStart) {
  run(3, [](Communicator& world) {
    const int next = (world.rank() + 1) % 3;
    const int before = (world.rank() + 2) % 3;
    int mine = 0;
    int sum = 0;
    std::vector<int> sent(30'000);
    std::vector<int> received(sent.size());
    int small = 0;
    Prepared<void> summing = world.prepare().all_reduce(mine, sum, ReduceOp::sum);
    Prepared<std::vector<Received>> passing =
        world.prepare().batch({Recv{received, any_source, 1}, Send{sent, next, 1}, Send{mine, next, 2},
                               Recv{small, before, any_tag}});
    for (int round = 0; round < 20; ++round) {
      mine = round + world.rank();
      std::ranges::fill(sent, mine);
      const std::vector<Received> got = passing.start().get();
      ASSERT_EQ(got.size(), 2);
      EXPECT_EQ(std::tuple(got[0].source, got[0].count, got[1].tag), std::tuple(before, sent.size(), 2));
      EXPECT_TRUE(received == std::vector(sent.size(), round + before));
      EXPECT_EQ(small, round + before);
      // Other ranks cannot tell a prepared call from a plain one.
      (world.rank() == round % 3 ? world.all_reduce(mine, sum, ReduceOp::sum) : summing.start()).get();
      EXPECT_EQ(sum, 3 * round + 3);
    }
  });
}

TEST_P(PreparedCalls, KeepTheirWildcardsAndRoomAfterAMatchOrAFailure) {
  run(1, [](Communicator& world) {
    std::array<int, 3> room{};
    Prepared<Received> receiving = world.prepare().recv(room, any_source, any_tag);
    for (const int count : {1, 3, 0, 2}) {
      Future<Received> cancelled_start = receiving.start();
      cancelled_start.cancel();
      EXPECT_TRUE(fails([&] { cancelled_start.get(); }, cancelled));
      const std::vector<int> message(count, count);
      world.send(message, 0, 10 + count).get();
      const Received got = receiving.start().get();
      EXPECT_EQ(got.count, count);
      EXPECT_EQ(got.tag, 10 + count);
    }
  });
}

TEST_P(PreparedCalls, MayBeStartedAgainOrDestroyedWhileUnderWay) {
  run(2, [](Communicator& world) {
    std::array<int, 4> values{1, 0, 1, 0};
    const Buffer ones = strided(values.data(), 2, 2);
    std::vector<Future<void>> starts;
    {
      Prepared<void> doubling = world.prepare().all_reduce(ones, ones, ReduceOp::sum);
      for (int i = 0; i < 5; ++i) starts.push_back(doubling.start());
      for (int i = 0; i < 5; ++i) doubling.start().then([] {}).get();
    }
    when_all(std::move(starts)).get();
    EXPECT_EQ(values, (std::array{1024, 0, 1024, 0}));
  });
}

TEST_P(PreparedCalls, AreCheckedWhenPreparedAndFailOnceTheCommunicatorIsClosed) {
  Communicator world = std::move(Communicator::in_process(1)[0]);
  int value = 0;
  EXPECT_TRUE(fails([&] { world.prepare().broadcast(value, 1); }, invalid_argument, "root is 1"));
  EXPECT_TRUE(fails([&] { world.prepare().batch({Send{value, 5}}); }, invalid_argument, "peer is 5"));
  EXPECT_TRUE(fails([] { Prepared<void>().start().get(); }, invalid_argument, "empty"));
  Prepared<void> barrier = world.prepare().barrier();
  EXPECT_EQ(world.calls(), 0);
  barrier.start().get();
  EXPECT_EQ(world.calls(), 1);
  world = {};
  EXPECT_TRUE(fails([&] { barrier.start().get(); }, closed));
}

TROUPE_IN_ALL_MODES(PreparedCalls);

}  // namespace
}  // namespace troupe::test
