// Gateways that are killed, frozen and restarted.
#include <sys/resource.h>

#include <random>
#include <thread>

#include "tests/api/gateway/children.hpp"
#include "tests/support/files.hpp"

namespace troupe::test {
namespace {

constexpr auto lost = ErrorCode::peer_lost;

TEST(GatewayFaults, AKilledGatewayFailsEveryFutureAndLeavesMessagesReadable) {
  const std::string name = unique_name();
  Child server = gateway_child(name, "'queues': [{'name': 'q', 'depth': 1}]");
  server.start();
  const Gateway gateway = Gateway::connect(name);
  Producer producer = gateway.producer("q", {.pool_bytes = 1 << 20});
  Consumer consumer = gateway.consumer("q", {.prefetch = 1});
  put(producer, {1, 2});
  Message held = next(consumer);
  Future<void> sent = send(producer, 3, {}, 600 << 10);
  Future<Loan> loan = producer.loan(600 << 10);
  Future<Fates> flushed = producer.flush();
  Future<Message> received = consumer.receive();
  server.kill();
  EXPECT_TRUE(fails([&] { finish(std::move(sent)); }, lost, name));
  EXPECT_TRUE(fails([&] { finish(std::move(loan)); }, lost, name));
  EXPECT_TRUE(fails([&] { finish(std::move(flushed)); }, lost, name));
  EXPECT_TRUE(fails([&] { finish(std::move(received)); }, lost, name));
  EXPECT_TRUE(fails([&] { put(producer, {4}); }, lost, name));
  EXPECT_TRUE(fails([&] { (void)gateway.status(); }, lost, name));
  EXPECT_EQ(number_in(held), 1);
  held.ack();
}

TEST(GatewayFaults, AFrozenGatewayFailsItsClientsOnceAndServesAgain) {
  const ScopedVariable timeout("TROUPE_PEER_TIMEOUT", "1");
  const std::string name = unique_name();
  Child server = gateway_child(name, "'queues': [{'name': 'q'}, {'name': 'idle'}]");
  server.start();
  const Gateway gateway = Gateway::connect(name);
  Producer producer = gateway.producer("q");
  Consumer consumer = gateway.consumer("idle");
  put(producer, {1});
  server.stop();
  Future<Message> received = consumer.receive();
  Future<Fates> flushed = producer.flush();
  EXPECT_THAT(error_of([&] { (void)gateway.status(); }).value().what(), HasSubstr(name));
  EXPECT_TRUE(fails([&] { finish(std::move(received)); }, ErrorCode::peer_silent, "frozen"));
  EXPECT_TRUE(fails([&] { finish(std::move(flushed)); }, ErrorCode::peer_silent, "frozen"));
  server.resume();
  consumer = gateway.consumer("q");
  EXPECT_EQ(take(consumer, 1), Numbers{1});
}

TEST(GatewayFaults, OneThatRunsOutOfDescriptorsRefusesClearlyAndRecovers) {
  const ScopedVariable timeout("TROUPE_PEER_TIMEOUT", "1");
  const std::string name = unique_name();
  Child server = gateway_child(name, "'queues': [{'name': 'q'}]");
  server.start();
  const Gateway gateway = Gateway::connect(name);
  Consumer consumer = gateway.consumer("q");
  const std::size_t usual = server.descriptors();
  for (const rlim_t room : {10, 11, 12}) {
    const rlimit limit{usual + room, usual + 12};
    ASSERT_EQ(prlimit(server.pid(), RLIMIT_NOFILE, &limit, nullptr), 0);
    std::vector<Producer> producers;
    const auto error = error_of([&] {
      while (producers.size() < 20) producers.push_back(gateway.producer("q"));
    });
    EXPECT_THAT(error.value().what(), testing::ContainsRegex("descriptors|open files"));
    put(producers.at(0), {room});
    EXPECT_EQ(take(consumer, 1), Numbers{room});
    producers.clear();
    EXPECT_TRUE(reaches_client_count(gateway, 1));
  }
}

TEST(GatewayFaults, ANameServesOneGatewayAndAClientWaitsForIt) {
  const std::string name = unique_name();
  Child server = gateway_child(name, "'queues': [{'name': 'q'}]");
  in_threads(2, [&](int role) {
    if (role == 0) {
      EXPECT_EQ(Status(Gateway::connect(name, {.timeout = hang_limit})).pid, server.pid());
    } else {
      std::this_thread::sleep_for(quiet_period);
      server.start();
    }
  });
  EXPECT_THAT(error_of([&] { const LocalGateway second("'queues': []", name); }).value().what(),
              HasSubstr(name));
  EXPECT_EQ(Status(Gateway::connect(name)).pid, server.pid());
}

TEST(GatewayFaults, OneThatIsKilledAsItStartsLeavesNothingInTheWay) {
  const Folder folder;
  const Peers peers;
  const std::string name = unique_name();
  const std::string socket = "'socket': '" + folder.path("socket") + "', ";
  std::deque<Child> victims;
  for (int i = 0; i < 30; ++i)
    victims.push_back(gateway_child(name, peers.keys(1, socket + receiver_keys())));
  std::mt19937 random(3);
  for (Child& victim : victims) {
    victim.release();
    std::this_thread::sleep_for(std::chrono::microseconds(random() % 4000));
    victim.kill();
    // The new gateway uses the same names for other kinds of entity.
    const LocalGateway successor(
        peers.keys(1, socket + "'queues': [{'name': 'c'}], 'groups': [{'name': 'out', 'members': ['c']}]"),
        name);
    EXPECT_EQ(entity(Gateway::connect(folder.path("socket")), "c").kind, "queue");
  }
}

class Restarts : public ModeTest {
 protected:
  Peers peers_;
  std::string left_ = unique_name();
  std::string right_ = unique_name();
};
TROUPE_IN_ALL_MODES(Restarts);

TEST_P(Restarts, WhatAKilledReceiverHadIsSentToItsSuccessor) {
  Child first = gateway_child(right_, peers_.keys(1, receiver_keys(8)));
  const LocalGateway left(peers_.keys(0, sender_keys(8)));
  Producer producer = left.producer("in");
  first.start();
  Consumer consumer = Gateway::connect(right_).consumer("out", {.prefetch = 4});
  put(producer, numbers(1, 10));
  EXPECT_EQ(take(consumer, 10), numbers(1, 10));
  EXPECT_EQ(fates(producer), (Numbers{10, 0, 0}));
  const PendingSends sends(producer, numbers(11, 100));
  const std::vector<Message> held = hold(consumer, 4);
  first.kill();
  const LocalGateway second(peers_.keys(1, receiver_keys(8)), right_);
  Consumer successor = second.consumer("out");
  EXPECT_EQ(take(successor, 90), numbers(11, 100));
  EXPECT_EQ(fates(producer), (Numbers{100, 0, 0}));
}

TEST_P(Restarts, TheEndOfAStreamReachesTheSuccessorToo) {
  Child first = gateway_child(right_, peers_.keys(1, receiver_keys()));
  const LocalGateway left(peers_.keys(0, sender_keys()));
  first.start();
  Producer producer = left.producer("in");
  put(producer, numbers(1, 3));
  finish(producer.end());
  Consumer consumer = Gateway::connect(right_).consumer("out");
  const std::vector<Message> held = hold(consumer, 4);
  EXPECT_TRUE(held.back().end_of_stream());
  first.kill();
  const LocalGateway second(peers_.keys(1, receiver_keys()), right_);
  Consumer successor = second.consumer("out");
  EXPECT_EQ(take_until_end(successor), numbers(1, 3));
}

TEST_P(Restarts, ASendersSuccessorIsNotTakenForIt) {
  Child first = gateway_child(left_, peers_.keys(0, sender_keys()));
  const LocalGateway right(peers_.keys(1, receiver_keys()));
  Consumer consumer = right.consumer("out");
  first.start();
  Producer producer = Gateway::connect(left_).producer("in");
  put(producer, numbers(1, 5));
  std::vector<Message> old = hold(consumer, 5);
  first.kill();
  const LocalGateway second(peers_.keys(0, sender_keys()), left_);
  Producer successor = second.producer("in");
  put(successor, numbers(11, 15));
  std::vector<Message> fresh = hold(consumer, 5);
  EXPECT_EQ(number_in(fresh[0]), 11);
  EXPECT_EQ(number_in(old[4]), 5);
  for (Message& message : old) message.reject();
  Future<Fates> flushed = successor.flush();
  EXPECT_FALSE(flushed.wait_for(quiet_period));
  for (Message& message : fresh) message.ack();
  EXPECT_EQ(finish(std::move(flushed)).acknowledged, 5);
}

TEST_P(Restarts, LinkUpInAnyOrder) {
  constexpr std::array<std::string_view, 4> orders{"lr", "rl", "r", "l"};
  std::array<std::deque<Child>, 2> sides;
  for (int i = 0; i < 3; ++i) {
    sides[0].push_back(gateway_child(left_, peers_.keys(0, sender_keys())));
    sides[1].push_back(gateway_child(right_, peers_.keys(1, receiver_keys())));
  }
  std::array<std::size_t, 2> started{};
  for (Number number = 1; const std::string_view order : orders) {
    for (const char side : order) {
      if (const std::size_t count = started.at(side == 'r'); count > 0)
        sides.at(side == 'r')[count - 1].kill();
    }
    for (const char side : order) sides.at(side == 'r').at(started.at(side == 'r')++).start();
    Producer producer = Gateway::connect(left_).producer("in");
    Consumer consumer = Gateway::connect(right_).consumer("out");
    put(producer, {number});
    EXPECT_EQ(take(consumer, 1), Numbers{number++}) << order;
    EXPECT_EQ(fates(producer), (Numbers{1, 0, 0}));
  }
}

TEST_P(Restarts, AFrozenReceiverIsNamedAndResumesWithNoRepeat) {
  Child right = gateway_child(right_, peers_.keys(1, receiver_keys(4)));
  std::optional<ScopedVariable> timeout(std::in_place, "TROUPE_PEER_TIMEOUT", "1");
  const LocalGateway left(peers_.keys(0, sender_keys(4)));
  timeout.reset();
  right.start();
  Producer producer = left.producer("in");
  Consumer consumer = Gateway::connect(right_).consumer("out");
  put(producer, {1});
  EXPECT_EQ(take(consumer, 1), Numbers{1});
  right.stop();
  const PendingSends sends(producer, numbers(2, 50));
  EXPECT_TRUE(blocked_by(left, "in>c", {std::to_string(peers_.port(1).number())}));
  right.resume();
  EXPECT_EQ(take(consumer, 49), numbers(2, 50));
  EXPECT_EQ(fates(producer), (Numbers{50, 0, 0}));
  EXPECT_TRUE(gets_nothing(consumer));
}

TEST(GatewayFaults, AReceiverWith10000RoutesAndFullQueuesIsReplacedWithNoLoss) {
  constexpr Number width = 5000;
  std::string queues = "{'name': 'out'}";
  std::string routes;
  for (Number i = 0; i < width; ++i) {
    const std::string queue = "'q" + std::to_string(i) + "'";
    queues += ", {'depth': 1, 'name': " + queue + "}";
    routes += (i == 0 ? "" : ", ") + ("{'from': 'c', 'to': " + queue) + "}";
    routes += ", {'from': " + queue + ", 'to': 'out'}";
  }
  const Peers peers;
  const std::string name = unique_name();
  const std::string keys = peers.keys(1, "'channels': [{'name': 'c', 'tag': 7, 'depth': 2}], 'queues': [" +
                                             queues + "], 'routes': [" + routes + "]");
  Child first = gateway_child(name, keys);
  const LocalGateway left(peers.keys(0, sender_keys(2)));
  first.start();
  Producer producer = left.producer("in");
  const PendingSends sends(producer, numbers(1, 12));
  ASSERT_TRUE(blocked_by(left, "in>c", {"\"out\""}));
  first.kill();
  const LocalGateway second(keys, name);
  Consumer consumer = second.consumer("out");
  const Numbers got = take(consumer, 12 * width);
  for (const Number number : numbers(1, 12)) EXPECT_EQ(std::ranges::count(got, number), width);
  EXPECT_EQ(fates(producer), (Numbers{12, 0, 0}));
}

}  // namespace
}  // namespace troupe::test
