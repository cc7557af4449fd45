// Sends, receives and batches.
#include <numeric>
#include <thread>

#include "tests/support/ranks.hpp"

namespace troupe::test {
namespace {

using enum ErrorCode;
using Messages = ModeTest;

constexpr std::size_t large = 700'001;
// Empty, small, in fragments, on either side of the least and the greatest eager limit, and larger than all
// of a link's slots.
constexpr std::array<std::size_t, 10> sizes{0, 1, 4095, 4096, 4097, 12'001, 65'536, 65'537, large, 33};

std::vector<int> numbered(std::size_t count, int first) {
  std::vector<int> values(count);
  std::iota(values.begin(), values.end(), first * 1'000'003);
  return values;
}

// Receives a message and checks it. Returns the sender's rank.
int expect_message(Communicator& world, int source, int tag, const std::vector<int>& expected) {
  std::vector<int> room(expected.size() + 2, -1);
  const Received got = world.recv(room, source, tag, {.timeout = hang_limit}).get();
  EXPECT_EQ(got.count, expected.size());
  EXPECT_TRUE(std::equal(expected.begin(), expected.end(), room.begin()));
  EXPECT_EQ(room[expected.size()], -1);
  return got.source;
}

TEST_P(Messages, KeepTheirOrderAcrossSizesToAPeerAndToSelf) {
  run(2, [](Communicator& world) {
    for (const int peer : {1 - world.rank(), world.rank()}) {
      std::vector<std::vector<int>> messages;
      std::vector<Future<void>> sends;
      sends.reserve(21);
      for (int i = 0; i < 21; ++i) {
        sends.push_back(world.send(messages.emplace_back(numbered(sizes.at(i % sizes.size()), i)), peer));
      }
      for (const std::vector<int>& message : messages)
        EXPECT_EQ(expect_message(world, peer, 0, message), peer);
      when_all(std::move(sends)).get();
    }
  });
}

TEST_P(Messages, TagsDoNotWaitForEachOtherOrForCollectives) {
  run(2, [](Communicator& world) {
    const std::vector<int> first = numbered(large, 1);
    const std::vector<int> second = numbered(large, 2);
    if (world.rank() == 0) {
      Future<void> sends = when_all(world.send(first, 1, 1), world.send(second, 1, 2));
      expect_working(world);
      sends.get();
    } else {
      expect_message(world, 0, 2, second);
      expect_working(world);
      expect_message(world, 0, 1, first);
    }
  });
}

TEST_P(Messages, AnySourceHearsEveryRankInItsOwnOrder) {
  constexpr int each = 14;
  run(5, [](Communicator& world) {
    const auto message = [](int rank, int i) {
      return numbered(sizes.at(i % sizes.size()), rank * each + i);
    };
    if (world.rank() != 0) {
      for (int i = 0; i < each; ++i) {
        const std::vector<int> values = message(world.rank(), i);
        world.send(values, 0).get();
      }
      world.close();
      return;
    }
    std::vector<int> heard(world.size());
    for (int i = 0; i < 4 * each; ++i) {
      std::vector<int> room(large);
      const Received got = world.recv(room, any_source, 0, {.timeout = hang_limit}).get();
      room.resize(got.count);
      EXPECT_TRUE(room == message(got.source, heard.at(got.source)++));
    }
    EXPECT_TRUE(fails([&] { world.recv(heard, any_source, 0, {.timeout = hang_limit}).get(); }, peer_lost,
                      "every other rank has left"));
  });
}

TEST_P(Messages, ASmallOneOutlivesItsSender) {
  for (int round = 0; round < 10; ++round) {
    std::vector<Communicator> ranks = Communicator::in_process(2);
    const std::vector<int> message = numbered(10, round);
    ranks[0].send(message, 1).get();
    ranks[0] = {};
    expect_message(ranks[1], round % 2 == 0 ? 0 : any_source, 0, message);
    EXPECT_TRUE(blames([&] { expect_message(ranks[1], 0, 0, message); }, peer_lost, 0));
    const std::vector<int> reply(large);
    EXPECT_TRUE(blames([&] { ranks[1].send(reply, 0).get(); }, peer_lost, 0));
  }
}

TEST_P(Messages, SmallOnesPastTheBudgetWaitToBeReceived) {
  std::vector<Communicator> ranks = Communicator::in_process(2);
  for (int round = 0; round < 2; ++round) {
    std::vector<std::vector<int>> messages;
    std::vector<Future<void>> sends;
    sends.reserve(600);
    for (int i = 0; i < 600; ++i) sends.push_back(ranks[0].send(messages.emplace_back(numbered(1000, i)), 1));
    // In the second round, this shows that the budget for unreceived small messages was restored.
    EXPECT_TRUE(sends[100].wait_for(hang_limit));
    EXPECT_FALSE(sends.back().wait_for(20ms));
    std::jthread sender([&] { when_all(std::move(sends)).get(); });
    for (const std::vector<int>& message : messages) expect_message(ranks[1], 0, 0, message);
    // The reply travels behind the notice that restores the budget, so the budget is back once the reply
    // arrives.
    ranks[1].send(messages[0], 0).get();
    expect_message(ranks[0], 1, 0, messages[0]);
  }
}

TEST_P(Messages, TooManyUnreceivedSendsAreRefused) {
  std::vector<Communicator> ranks = Communicator::in_process(2);
  const std::vector<int> message(large);
  std::vector<Future<void>> sends;
  sends.reserve(1 << 16);
  for (int i = 0; i < 1 << 16; ++i) sends.push_back(ranks[0].send(message, 1));
  EXPECT_TRUE(fails([&] { ranks[0].send(message, 1).get(); }, limit, "65536 sends to rank 1"));
  ranks[0].abort();
}

TEST_P(Messages, AReceiveThatDoesNotFitFailsAloneAndTheMessageWaits) {
  std::vector<Communicator> ranks = Communicator::in_process(2);
  for (const std::size_t count : {std::size_t{10}, large}) {
    const std::vector<int> message = numbered(count, 1);
    std::vector<int> small(count - 1);
    std::vector<float> floats(count);
    Future<Received> early = ranks[1].recv(small, 0);
    Future<void> send = ranks[0].send(message, 1);
    EXPECT_TRUE(blames([&] { early.get(); }, mismatch, 0));
    EXPECT_TRUE(fails([&] { ranks[1].recv(floats, 0).get(); }, mismatch, "fp32"));
    EXPECT_TRUE(small == std::vector<int>(count - 1));
    expect_message(ranks[1], 0, 0, message);
    send.get();
  }
}

TEST_P(Messages, ABatchPassesLargeMessagesRoundARing) {
  for (const int size : {1, 2, 5}) {
    run(size, [size](Communicator& world) {
      const int next = (world.rank() + 1) % size;
      const int previous = (world.rank() + size - 1) % size;
      const std::vector<int> mine = numbered(large, world.rank());
      std::vector<int> from_next(large);
      std::vector<int> from_previous(large);
      const std::vector<Received> got =
          world
              .batch({Send{mine, next, 1}, Send{mine, previous, 2}, Recv{from_next, any_source, 2},
                      Recv{from_previous, previous, 1}})
              .get();
      ASSERT_EQ(got.size(), 2);
      EXPECT_EQ(got[0].source, next);
      EXPECT_EQ(got[1].source, previous);
      EXPECT_TRUE(from_next == numbered(large, next));
      EXPECT_TRUE(from_previous == numbered(large, previous));
      EXPECT_TRUE(world.batch({}).get().empty());
    });
  }
}

TEST_P(Messages, AReceiveHasADeadlineOnlyIfGivenOne) {
  std::vector<Communicator> ranks = Communicator::in_process(2);
  std::vector<int> room(1);
  Future<Received> patient = ranks[0].recv(room, 1, 1);
  const Clock::time_point start = Clock::now();
  EXPECT_TRUE(blames([&] { ranks[0].recv(room, 1, 2, {.timeout = 100ms}).get(); }, timeout, 1));
  EXPECT_GE(Clock::now() - start, 100ms);
  const std::vector<int> message{5};
  ranks[1].send(message, 0, 1).get();
  patient.get();
  EXPECT_EQ(room, message);
}

TEST_P(Messages, ALargeSendThatNobodyReceivesTimesOut) {
  std::vector<Communicator> ranks = Communicator::in_process(2);
  const std::vector<int> message(large);
  EXPECT_TRUE(blames([&] { ranks[0].send(message, 1, 0, {.timeout = 50ms}).get(); }, timeout, 1));
}

TROUPE_IN_ALL_MODES(Messages);

}  // namespace
}  // namespace troupe::test
