// Clients that reconnect and continue when their gateway restarts.
#include <thread>

#include "tests/api/gateway/children.hpp"

namespace troupe::test {
namespace {

class Reconnection : public testing::Test {
 protected:
  /// Forks three gateway processes, one for each restart, and starts the first.
  Gateway start(const std::string& keys) {
    for (int run = 0; run < 3; ++run) runs_.push_back(gateway_child(name_, keys));
    runs_[0].start();
    return Gateway::connect(name_);
  }
  void kill() { runs_.at(run_).kill(); }
  void start_next() { runs_.at(++run_).start(); }
  void restart() {
    kill();
    start_next();
  }

  const ScopedVariable timeout_{"TROUPE_RECONNECT_TIMEOUT", "30"};
  const std::string name_ = unique_name();
  std::deque<Child> runs_;
  std::size_t run_ = 0;
};

const std::string plain_queue = "'queues': [{'name': 'q'}]";

TEST_F(Reconnection, FinishedSendsAndWaitingCallsSurviveAKill) {
  const Gateway gateway = start(plain_queue);
  Producer producer = gateway.producer("q");
  put(producer, numbers(1, 100));
  restart();
  const PendingSends sends(producer, numbers(101, 300));
  Future<Fates> flushed = producer.flush();
  restart();
  Consumer consumer = gateway.consumer("q");
  for (const Number number : numbers(1, 300)) {
    Message message = next(consumer);
    ASSERT_EQ(number_in(message), number);
    ASSERT_EQ(message.transaction(), number);
    ASSERT_FALSE(flushed.ready());
    message.ack();
  }
  EXPECT_EQ(finish(std::move(flushed)).acknowledged, 300);
  EXPECT_TRUE(gets_nothing(consumer));
}

TEST_F(Reconnection, AHeldMessageStaysReadableAndComesAgain) {
  const Gateway gateway = start(plain_queue);
  Consumer consumer = gateway.consumer("q");
  Producer producer = gateway.producer("q", {.pool_bytes = 1 << 20});
  Loan early = finish(producer.loan(8));
  finish(send(producer, 1, {}, 300'000));
  Message stale = next(consumer);
  restart();
  EXPECT_EQ(take(consumer, 1), Numbers{1});
  for (const Number number : numbers(2, 20)) {
    finish(send(producer, number, {}, 300'000));
    ASSERT_EQ(take(consumer, 1), Numbers{number});
  }
  EXPECT_EQ(number_in(stale), 1);
  stale.reject();
  std::ranges::fill(early, std::byte{1});
  finish(producer.send(std::move(early)));
  EXPECT_EQ(take(consumer, 1), Numbers{0x0101010101010101});
  EXPECT_EQ(fates(producer), (Numbers{21, 0, 0}));
}

TEST_F(Reconnection, AStreamEndsOnceAndOnlyWhenAllItsProducersHave) {
  const Gateway gateway = start(plain_queue);
  Consumer consumer = gateway.consumer("q");
  Producer first = gateway.producer("q");
  Producer second = gateway.producer("q");
  finish(send(first, 1, {.end_of_stream = true}));
  put(second, {2});
  restart();
  finish(send(second, 3, {.end_of_stream = true}));
  EXPECT_EQ(sorted(take_until_end(consumer)), numbers(1, 3));
  restart();
  Producer third = gateway.producer("q");
  finish(send(third, 4, {.end_of_stream = true}));
  EXPECT_EQ(take_until_end(consumer), Numbers{4});
}

TEST_F(Reconnection, ACloseWaitsForTheGatewayAndThenSurvivesBothDeaths) {
  const Gateway gateway = start(plain_queue);
  Producer producer = gateway.producer("q");
  runs_[0].stop();
  put(producer, numbers(1, 50));
  kill();
  in_threads(2, [&](int role) {
    if (role == 0) return producer.close();
    std::this_thread::sleep_for(quiet_period);
    start_next();
  });
  restart();
  Consumer consumer = gateway.consumer("q");
  EXPECT_EQ(take(consumer, 50), numbers(1, 50));
  finish(gateway.producer("q").end());
  EXPECT_TRUE(next(consumer).end_of_stream());
}

TEST_F(Reconnection, ASendToAPowerQueueFinishesOnlyOnceItIsStored) {
  const Gateway gateway = start("'queues': [{'name': 'q', 'durability': 'power'}]");
  Producer producer = gateway.producer("q");
  runs_[0].stop();
  const PendingSends sends(producer, numbers(1, 3));
  EXPECT_TRUE(sends.settle_at(0));
  runs_[0].resume();
  EXPECT_TRUE(sends.settle_at(3));
  kill();
  producer.close({.timeout = Seconds(0)});
  start_next();
  EXPECT_EQ(entity(gateway, "q").depth, 3);
}

TEST_F(Reconnection, WhatAQueueWithNoDurabilityLostCountsAsDropped) {
  const Gateway gateway = start(
      "'queues': [{'name': 'q', 'durability': 'none'}, {'name': 'in'}], 'routes': [{'from': 'in', 'to': "
      "'q'}]");
  Producer direct = gateway.producer("q");
  Producer routed = gateway.producer("in");
  put(direct, numbers(1, 5));
  put(routed, numbers(1, 3));
  ASSERT_TRUE(reaches(gateway, "q", &EntityStatus::depth, 8));
  finish(routed.sync());
  restart();
  EXPECT_EQ(fates(direct), (Numbers{0, 0, 5}));
  EXPECT_EQ(fates(routed), (Numbers{0, 0, 3}));
}

TEST_F(Reconnection, ClientsGiveUpAfterTheStatedTime) {
  const ScopedVariable brief("TROUPE_RECONNECT_TIMEOUT", "200ms");
  const Gateway gateway = start(plain_queue);
  Consumer consumer = gateway.consumer("q");
  Producer producer = gateway.producer("q");
  runs_[0].stop();
  put(producer, {1});
  kill();
  EXPECT_TRUE(fails([&] { next(consumer); }, ErrorCode::peer_lost, "has not come back in 0.2 s"));
  EXPECT_TRUE(fails([&] { producer.close(); }, ErrorCode::peer_lost, "the last 1 messages"));
}

TEST(OrderlyRestart, RepeatsNothingOnEitherSideOfALink) {
  constexpr Number count = 60'000;
  const ScopedVariable timeout("TROUPE_RECONNECT_TIMEOUT", "30");
  const Peers peers;
  const std::array names{unique_name(), unique_name()};
  const std::array keys{peers.keys(0, sender_keys()), peers.keys(1, receiver_keys())};
  std::array<std::optional<LocalGateway>, 2> gateways;
  for (const int side : {0, 1}) gateways.at(side).emplace(keys.at(side), names.at(side));
  Producer producer = gateways[0]->producer("in");
  Consumer consumer = gateways[1]->consumer("out");
  in_threads(2, [&](int role) {
    if (role == 0) return stream(producer, 1, count);
    for (Number part = 0; part < 6; ++part) {
      const Number first = part * count / 6 + 1;
      ASSERT_EQ(take(consumer, count / 6), numbers(first, first + count / 6 - 1));
      gateways.at(part % 2).reset();
      gateways.at(part % 2).emplace(keys.at(part % 2), names.at(part % 2));
      // The consumer's prefetched messages will be redelivered, so wait until it has noticed the restart and
      // reconnected.
      if (part % 2 == 1) {
        ASSERT_TRUE(reaches_client_count(*gateways[1], 1));
      }
    }
  });
  EXPECT_EQ(fates(producer), (Numbers{count, 0, 0}));
}

}  // namespace
}  // namespace troupe::test
