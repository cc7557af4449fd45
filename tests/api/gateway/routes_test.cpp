// Routes, the policies of groups, and the ordered merge.
#include <random>

#include "tests/api/gateway/support.hpp"

namespace troupe::test {
namespace {

using Routes = ModeTest;
TROUPE_IN_BOTH_DISPATCH_MODES(Routes);

std::string spread(const std::string& policy, const std::string& settings_of_in = "") {
  return "'queues': [{'name': 'in'" + settings_of_in + "}, {'name': 'a'}, {'name': 'b'}, {'name': 'c'}], " +
         "'groups': [{'name': 'g', 'members': ['b', 'a', 'c'], 'policy': '" + policy + "'}], " +
         "'routes': [{'from': 'in', 'to': 'g'}]";
}

std::string merge(const std::string& settings) {
  return "'queues': [{'name': 'a'}, {'name': 'b'}, {'name': 'out'}], 'routes': [{'from': 'g', 'to': 'out'}], "
         "'groups': [{'name': 'g', 'members': ['a', 'b'], " +
         settings + "}]";
}

TEST_P(Routes, FanOutAndInAlongAChain) {
  const LocalGateway gateway(
      "'queues': [{'name': 'in'}, {'name': 'a', 'depth': 1}, {'name': 'b', 'depth': 7}, {'name': 'out'}], "
      "'routes': [{'from': 'in', 'to': 'a'}, {'from': 'in', 'to': 'b'}, {'from': 'a', 'to': 'out'}, "
      "           {'from': 'b', 'to': 'out'}]");
  Producer producer = gateway.producer("in");
  Consumer consumer = gateway.consumer("out");
  const PendingSends sends(producer, numbers(1, 500));
  Numbers twice;
  for (const Number number : numbers(1, 500)) twice.insert(twice.end(), 2, number);
  EXPECT_EQ(sorted(take(consumer, 1000)), twice);
  EXPECT_EQ(fates(producer), (Numbers{500, 0, 0}));
}

TEST_P(Routes, FlushWaitsForEveryCopyAndCountsTheWorst) {
  const LocalGateway gateway(spread("broadcast"));
  Producer producer = gateway.producer("in");
  put(producer, {1, 2});
  Future<Fates> flushed = producer.flush();
  for (const char* queue : {"a", "b"}) {
    Consumer consumer = gateway.consumer(queue);
    EXPECT_EQ(take(consumer, 2), (Numbers{1, 2}));
  }
  EXPECT_FALSE(flushed.wait_for(quiet_period));
  Consumer last = gateway.consumer("c");
  next(last).reject();
  next(last).ack();
  finish(std::move(flushed));
  EXPECT_EQ(fates(producer), (Numbers{1, 1, 0}));
}

TEST_P(Routes, AStalledReaderHoldsUpOnlyItsSourceAndIsNamed) {
  const LocalGateway gateway(
      "'queues': [{'name': 'in', 'depth': 4}, {'name': 'a'}, {'name': 'b'}, {'name': 'slow', 'depth': 4}, "
      "           {'name': 'other'}], "
      "'routes': [{'from': 'in', 'to': 'a'}, {'from': 'in', 'to': 'b'}, {'from': 'in', 'to': 'slow'}, "
      "           {'from': 'other', 'to': 'b'}]");
  Consumer a = gateway.consumer("a");
  Consumer b = gateway.consumer("b");
  Consumer slow = gateway.consumer("slow", {.prefetch = 2});
  Producer producer = gateway.producer("in");
  const PendingSends sends(producer, numbers(1, 20));
  EXPECT_EQ(take(a, 6), numbers(1, 6));
  EXPECT_EQ(take(b, 6), numbers(1, 6));
  EXPECT_TRUE(sends.settle_at(10));
  EXPECT_TRUE(blocked_by(gateway, "in>slow", {"\"slow\"", "pid " + std::to_string(getpid()), "holds 2"}));

  Producer other = gateway.producer("other");
  put(other, numbers(101, 200));
  EXPECT_EQ(take(b, 100), numbers(101, 200));
  EXPECT_EQ(Status(gateway).routes.at("other>b"), "");
  EXPECT_EQ(take(slow, 20), numbers(1, 20));
  EXPECT_EQ(take(a, 14), numbers(7, 20));
  EXPECT_EQ(Status(gateway).routes.at("in>slow"), "");
}

TEST_P(Routes, SourcesOfAFullQueueTakeTurns) {
  const LocalGateway gateway(
      "'queues': [{'name': 'a'}, {'name': 'b'}, {'name': 'out', 'depth': 1}], "
      "'routes': [{'from': 'a', 'to': 'out'}, {'from': 'b', 'to': 'out'}]");
  Producer a = gateway.producer("a");
  Producer b = gateway.producer("b");
  put(a, numbers(1, 100));
  put(b, numbers(101, 200));
  ASSERT_TRUE(reaches(gateway, "b", &EntityStatus::received, 100));
  Consumer consumer = gateway.consumer("out", {.prefetch = 1});
  const auto from_a = std::ranges::count_if(take(consumer, 100), [](Number number) { return number <= 100; });
  EXPECT_NEAR(static_cast<double>(from_a), 50, 10);
}

TEST_P(Routes, TwoWaysIntoOneQueueGiveItTwoCopies) {
  const LocalGateway gateway(
      "'queues': [{'name': 'in'}, {'name': 'a', 'depth': 1}], 'groups': [{'name': 'g', 'members': ['a']}], "
      "'routes': [{'from': 'in', 'to': 'g'}, {'from': 'in', 'to': 'a'}]");
  Producer producer = gateway.producer("in");
  put(producer, {1, 2});
  finish(producer.end());
  Consumer consumer = gateway.consumer("a", {.prefetch = 1});
  EXPECT_EQ(take_until_end(consumer), (Numbers{1, 1, 2, 2}));
}

TEST_P(Routes, HashAddsTransactionAndLabel) {
  const LocalGateway gateway(spread("hash"));
  Producer producer = gateway.producer("in");
  std::array<Numbers, 3> expected;
  for (const Number number : numbers(1, 60)) {
    const auto label = static_cast<std::uint32_t>(number * number % 7);
    finish(send(producer, number, {.transaction = number, .label = label}));
    expected.at((number + label) % 3).push_back(number);
  }
  finish(producer.end());
  for (std::size_t member = 0; const char* queue : {"b", "a", "c"}) {
    Consumer consumer = gateway.consumer(queue);
    EXPECT_EQ(take_until_end(consumer), expected.at(member++));
  }
}

TEST_P(Routes, DynamicWaitsForALiveMemberAndPicksTheLeastLoaded) {
  const LocalGateway gateway(spread("dynamic"));
  Producer producer = gateway.producer("in");
  put(producer, numbers(1, 4));
  EXPECT_TRUE(reaches(gateway, "in", &EntityStatus::depth, 4));
  EXPECT_TRUE(blocked_by(gateway, "in>g", {"consumer"}));
  Consumer a = gateway.consumer("a", {.prefetch = 2});
  ASSERT_TRUE(reaches(gateway, "a", &EntityStatus::received, 4));
  Consumer c = gateway.consumer("c");
  put(producer, numbers(5, 10));
  finish(producer.end());
  ASSERT_TRUE(reaches(gateway, "in", &EntityStatus::sent, 10));
  EXPECT_EQ(take_until_end(a), (Numbers{1, 2, 3, 4, 9}));
  EXPECT_EQ(take_until_end(c), (Numbers{5, 6, 7, 8, 10}));
  EXPECT_EQ(entity(gateway, "b").received, 0);
}

TEST_P(Routes, DynamicKeepsATransactionTogether) {
  const LocalGateway gateway(spread("dynamic"));
  std::array consumers{gateway.consumer("a"), gateway.consumer("b"), gateway.consumer("c")};
  Producer producer = gateway.producer("in");
  put_transactions(producer, {7, 7, 7, 7, 8, 9, 7, 9, 8, 7});
  finish(producer.end());
  EXPECT_THAT(
      (std::vector{take_until_end(consumers[0]), take_until_end(consumers[1]), take_until_end(consumers[2])}),
      testing::UnorderedElementsAre(Numbers(6, 7), Numbers(2, 8), Numbers(2, 9)));
}

TEST_P(Routes, DynamicRemembersTheLast65536Transactions) {
  constexpr Number count = 65'536;
  const LocalGateway gateway(spread("dynamic"));
  Consumer a = gateway.consumer("a");
  Producer producer = gateway.producer("in");
  in_threads(2, [&](int role) { role == 0 ? stream(producer, 1, count) : (void)take(a, count); });
  Consumer b = gateway.consumer("b");
  put_transactions(producer, {1, 2, count});
  EXPECT_EQ(take(a, 3), (Numbers{1, 2, count}));
}

TEST_P(Routes, DynamicKeepsABatchTogether) {
  const LocalGateway gateway(spread("dynamic", ", 'batch': {'count': 5}"));
  Consumer a = gateway.consumer("a");
  Consumer b = gateway.consumer("b");
  Producer producer = gateway.producer("in");
  put(producer, numbers(1, 10));
  finish(producer.end());
  EXPECT_THAT((std::vector{take_until_end(a), take_until_end(b)}),
              testing::UnorderedElementsAre(numbers(1, 5), numbers(6, 10)));
}

TEST_P(Routes, DynamicCountsARouteAsLiveAndAnOverdueConsumerAsNot) {
  const LocalGateway gateway(
      "'queues': [{'name': 'in'}, {'name': 'a', 'ack_timeout': '20ms'}, {'name': 'b'}, {'name': 'out', "
      "'depth': 1}], "
      "'groups': [{'name': 'g', 'policy': 'dynamic', 'members': ['a', 'b']}], "
      "'routes': [{'from': 'in', 'to': 'g'}, {'from': 'b', 'to': 'out'}]");
  Consumer overdue = gateway.consumer("a");
  Producer direct = gateway.producer("a");
  put(direct, {100});
  const Message held = next(overdue);
  ASSERT_TRUE(reaches(gateway, "a", &EntityStatus::depth, 1));
  Producer producer = gateway.producer("in");
  put(producer, numbers(1, 10));
  EXPECT_TRUE(reaches(gateway, "b", &EntityStatus::received, 10));
}

TEST_P(Routes, DynamicMovesNoMessageIntoAnotherMembersNextStream) {
  const LocalGateway gateway(spread("dynamic"));
  Consumer a = gateway.consumer("a", {.prefetch = 1});
  // This producer keeps a's stream open after the group has ended b's.
  Producer direct = gateway.producer("a");
  Producer producer = gateway.producer("in");
  put(producer, numbers(1, 4));
  ASSERT_TRUE(reaches(gateway, "a", &EntityStatus::received, 4));
  finish(producer.end());
  Consumer b = gateway.consumer("b");
  EXPECT_EQ(take_until_end(b), Numbers{});

  // b is now idle, and a has a backlog, which a few ticks would share out.
  Future<Message> moved = b.receive();
  EXPECT_FALSE(moved.wait_for(Seconds(0.3)));
  finish(direct.end());
  EXPECT_EQ(take_until_end(a), numbers(1, 4));
}

TEST_P(Routes, MergeRestoresTheOrder) {
  constexpr Number count = 5000;
  const LocalGateway gateway(merge("'gap_timeout': 'never'"));
  Consumer consumer = gateway.consumer("out");
  std::array producers{gateway.producer("a"), gateway.producer("b")};
  std::array<Numbers, 2> shares;
  std::mt19937 random(1);
  for (Number first = 1; first <= count; first += 20) {
    Numbers block = numbers(first, first + 19);
    std::ranges::shuffle(block, random);
    for (const Number number : block) shares.at(random() % 2).push_back(number);
  }
  in_threads(3, [&](int role) {
    if (role < 2) return put_transactions(producers.at(role), shares.at(role));
    EXPECT_EQ(take(consumer, count), numbers(1, count));
  });
  EXPECT_EQ(entity(gateway, "g").late, 0);
}

TEST_P(Routes, MergeWaitsOutAGapAndMarksWhatComesLate) {
  const LocalGateway gateway(merge("'gap_timeout': '100ms'"));
  Consumer consumer = gateway.consumer("out");
  Producer a = gateway.producer("a");
  Producer b = gateway.producer("b");
  const Clock::time_point start = Clock::now();
  put_transactions(a, {1, 3, 4});
  EXPECT_EQ(take(consumer, 3), (Numbers{1, 3, 4}));
  EXPECT_GE(Clock::now() - start, 95ms);
  for (const auto& [transaction, late] :
       {std::pair<Number, bool>{4, false}, {2, true}, {3, true}, {5, false}}) {
    put_transactions(b, {transaction});
    Message message = next(consumer);
    EXPECT_EQ(message.transaction(), transaction);
    EXPECT_EQ(message.late(), late) << transaction;
    message.ack();
  }
  EXPECT_EQ(entity(gateway, "g").late, 2);
}

TEST_P(Routes, MergeFindsTheNextBehindAnyNumberOfLaterOnes) {
  const LocalGateway gateway(merge("'depth': 4"));
  Consumer consumer = gateway.consumer("out");
  Producer a = gateway.producer("a");
  put_transactions(a, numbers(2, 3000));
  EXPECT_TRUE(reaches(gateway, "g", &EntityStatus::on_disk, 2999));
  EXPECT_TRUE(gets_nothing(consumer));
  put_transactions(a, {1});
  EXPECT_EQ(take(consumer, 3000), numbers(1, 3000));
}

TEST_P(Routes, MergeLooksAheadOnlyByItsDepthWhileItsRouteIsFull) {
  const LocalGateway gateway(merge("'depth': 4"));
  Producer a = gateway.producer("a");
  const PendingSends sends(a, numbers(1, 500));
  EXPECT_TRUE(blocked_by(gateway, "g>out", {"no consumer"}));
  EXPECT_TRUE(reaches(gateway, "a", &EntityStatus::depth, 128));
  EXPECT_LE(entity(gateway, "g").depth, 4);
}

TEST_P(Routes, MergeLooksIntoASlowMemberThoughAFastOneHasFilledIt) {
  const LocalGateway gateway(merge("'gap_timeout': 'never', 'depth': 8"));
  Consumer consumer = gateway.consumer("out");
  Producer fast = gateway.producer("a");
  Producer slow = gateway.producer("b");
  put_transactions(fast, numbers(2, 40, 2));
  ASSERT_TRUE(reaches(gateway, "g", &EntityStatus::depth, 20));
  put_transactions(slow, {7, 5, 3, 1});
  EXPECT_EQ(take(consumer, 8), numbers(1, 8));
}

TEST_P(Routes, MergeStopsWaitingAtTheEndAndStartsAgainFromOne) {
  const LocalGateway gateway(merge("'gap_timeout': 'never'"));
  Consumer consumer = gateway.consumer("out");
  for (int round = 0; round < 2; ++round) {
    Producer a = gateway.producer("a");
    Producer b = gateway.producer("b");
    put_transactions(a, {5, 2});
    put_transactions(b, {4, 1});
    finish(a.end());
    finish(b.end());
    EXPECT_EQ(take_until_end(consumer), (Numbers{1, 2, 4, 5}));
  }
  EXPECT_EQ(entity(gateway, "g").late, 0);
}

}  // namespace
}  // namespace troupe::test
