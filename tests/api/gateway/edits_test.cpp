// Changes to a gateway that is running.
#include <ctime>
#include <thread>

#include "tests/api/gateway/support.hpp"

namespace troupe::test {
namespace {

using Edits = ModeTest;
TROUPE_IN_BOTH_DISPATCH_MODES(Edits);

std::string reroute(const std::string& before, const std::string& after, const std::string& more = "") {
  return "{'remove': {'routes': [{'from': 'in', 'to': '" + before + "'}]}, " +
         "'add': {'routes': [{'from': 'in', 'to': '" + after + "'}" + more + "]}}";
}

TEST_P(Edits, SwitchARouteUnderTrafficWithNoLossOrRepeat) {
  const LocalGateway gateway(
      "'queues': [{'name': 'in'}, {'name': 'a', 'depth': 8}, {'name': 'b', 'depth': 8}, {'name': 'out'}], "
      "'routes': [{'from': 'in', 'to': 'a'}, {'from': 'a', 'to': 'out'}, {'from': 'b', 'to': 'out'}]");
  Producer producer = gateway.producer("in");
  Consumer consumer = gateway.consumer("out");
  constexpr Number count = 30'000;
  Numbers got;
  in_threads(2, [&](int role) {
    if (role == 0) return stream(producer, 1, count);
    for (std::string used = "a", spare = "b"; got.size() < count; used.swap(spare)) {
      EXPECT_TRUE(
          fails([&] { gateway.edit(reroute(used, spare, ", {'from': 'out', 'to': 'in'}")); }, invalid));
      gateway.edit(reroute(used, spare));
      for (const Number number : take(consumer, 500)) got.push_back(number);
    }
  });
  EXPECT_EQ(sorted(got), numbers(1, count));
  EXPECT_EQ(fates(producer), (Numbers{count, 0, 0}));
  EXPECT_GT(entity(gateway, "b").received, 0);
}

TEST_P(Edits, ARefusalChangesNothing) {
  const Peers peers(1);
  const ReservedPort elsewhere;
  const LocalGateway gateway(
      peers.keys(0, "'queues': [{'name': 'used'}, {'name': 'full'}, {'name': 'spare'}]"));
  const Consumer consumer = gateway.consumer("used");
  Producer producer = gateway.producer("full");
  put(producer, {1});
  producer.close();
  ASSERT_TRUE(reaches_client_count(gateway, 1));
  const std::string before = gateway.configuration();
  const std::vector<std::pair<std::string, std::string>> cases{
      {"'remove': {'queues': ['spare', 'used']}, 'discard': true, 'add': {", "used"},
      {"'remove': {'queues': ['spare', 'full']}, 'add': {", "discard"},
      {"'add': {'routes': [{'from': 'full', 'to': 'new'}, {'from': 'used', 'to': 'new'}], ", "consumer"},
      {"'remove': {'peers': [0]}, 'add': {'peers': {'0': " + elsewhere.address() + "}, ", "address"},
      {"'add': {'groups': [{'name': 'g', 'members': ['new'], 'depth': 65537}], ", "65536"},
  };
  for (const auto& entry : cases) {
    EXPECT_TRUE(fails([&] { gateway.edit("{" + entry.first + "'queues': [{'name': 'new'}]}}"); }, invalid,
                      entry.second));
    EXPECT_EQ(gateway.configuration(), before);
    EXPECT_EQ(Status(gateway).entities.size(), 4);
  }
  Consumer reader = gateway.consumer("full");
  EXPECT_EQ(take(reader, 1), Numbers{1});
}

TEST_P(Edits, DiscardingCountsAsDropped) {
  const LocalGateway gateway(
      "'queues': [{'name': 'in'}, {'name': 'a', 'depth': 3}], 'routes': [{'from': 'in', 'to': 'a'}]");
  Producer producer = gateway.producer("in");
  put(producer, numbers(1, 5));
  ASSERT_TRUE(reaches(gateway, "a", &EntityStatus::depth, 3));
  gateway.edit("{'remove': {'queues': ['a'], 'routes': [{'from': 'in', 'to': 'a'}]}, 'discard': true}");
  Consumer consumer = gateway.consumer("in");
  EXPECT_EQ(take(consumer, 2), (Numbers{4, 5}));
  EXPECT_EQ(fates(producer), (Numbers{2, 0, 3}));
  EXPECT_TRUE(fails([&] { (void)gateway.consumer("a"); }, invalid));
}

TEST_P(Edits, ANewRouteMovesWhatWaitsAndItsEnd) {
  const LocalGateway gateway("'queues': [{'name': 'in'}]");
  Producer producer = gateway.producer("in");
  put(producer, numbers(1, 5));
  finish(producer.end());
  gateway.edit("{'add': {'queues': [{'name': 'out'}], 'routes': [{'from': 'in', 'to': 'out'}]}}");
  Consumer consumer = gateway.consumer("out");
  EXPECT_EQ(take_until_end(consumer), numbers(1, 5));
}

TEST_P(Edits, RemovingTheRouteThatStallsOrHasNotEndedFreesTheRest) {
  const LocalGateway gateway(
      "'queues': [{'name': 'in'}, {'name': 'idle'}, {'name': 'out'}, {'name': 'stuck', 'depth': 1}], "
      "'routes': [{'from': 'in', 'to': 'out'}, {'from': 'in', 'to': 'stuck'}, {'from': 'idle', 'to': "
      "'out'}]");
  Producer producer = gateway.producer("in");
  Consumer consumer = gateway.consumer("out");
  put(producer, numbers(1, 5));
  finish(producer.end());
  EXPECT_EQ(take(consumer, 1), Numbers{1});
  gateway.edit("{'remove': {'routes': [{'from': 'in', 'to': 'stuck'}]}}");
  EXPECT_EQ(take(consumer, 4), numbers(2, 5));
  EXPECT_TRUE(gets_nothing(consumer));
  gateway.edit("{'remove': {'routes': [{'from': 'idle', 'to': 'out'}]}}");
  EXPECT_TRUE(next(consumer).end_of_stream());
}

TEST_P(Edits, ChangeAQueuesDepthAndKeepItsMessagesAndClients) {
  const LocalGateway gateway("'queues': [{'name': 'q', 'depth': 2}]");
  Producer producer = gateway.producer("q");
  const PendingSends sends(producer, numbers(1, 10));
  EXPECT_TRUE(sends.settle_at(2));
  gateway.edit("{'remove': {'queues': ['q']}, 'add': {'queues': [{'name': 'q', 'depth': 6}]}}");
  EXPECT_TRUE(sends.settle_at(6));
  gateway.edit("{'remove': {'queues': ['q']}, 'add': {'queues': [{'name': 'q', 'depth': 1}]}}");
  Consumer consumer = gateway.consumer("q");
  EXPECT_EQ(take(consumer, 10), numbers(1, 10));
}

TEST_P(Edits, ChangeAGroupsMembersUnderTraffic) {
  const LocalGateway gateway(
      "'queues': [{'name': 'in'}, {'name': 'a'}, {'name': 'b'}, {'name': 'out'}], "
      "'groups': [{'name': 'g', 'members': ['a']}], "
      "'routes': [{'from': 'in', 'to': 'g'}, {'from': 'a', 'to': 'out'}, {'from': 'b', 'to': 'out'}]");
  const std::array<std::string, 4> shapes{"['a', 'b'], 'policy': 'dynamic'", "['b'], 'policy': 'dynamic'",
                                          "['b', 'a']", "['a'], 'policy': 'broadcast'"};
  Producer producer = gateway.producer("in");
  Consumer consumer = gateway.consumer("out");
  constexpr Number count = 20'000;
  Numbers got;
  in_threads(2, [&](int role) {
    if (role == 0) return stream(producer, 1, count);
    for (std::size_t turn = 0; got.size() < count; ++turn) {
      gateway.edit("{'remove': {'groups': ['g']}, 'add': {'groups': [{'name': 'g', 'members': " +
                   shapes.at(turn % shapes.size()) + "}]}}");
      for (const Number number : take(consumer, 500)) got.push_back(number);
    }
  });
  EXPECT_EQ(sorted(got), numbers(1, count));
}

TEST_P(Edits, AMergeKeepsWhatItHoldsAndItsPlace) {
  const LocalGateway gateway(
      "'queues': [{'name': 'a'}, {'name': 'out'}], 'routes': [{'from': 'g', 'to': 'out'}], "
      "'groups': [{'name': 'g', 'members': ['a'], 'gap_timeout': 'never'}]");
  Producer a = gateway.producer("a");
  put_transactions(a, {1, 3, 4});
  ASSERT_TRUE(reaches(gateway, "a", &EntityStatus::sent, 3));
  EXPECT_TRUE(
      fails([&] { gateway.edit("{'remove': {'groups': ['g'], 'routes': [{'from': 'g', 'to': 'out'}]}}"); },
            invalid, "discard"));
  gateway.edit(
      "{'remove': {'groups': ['g']}, "
      " 'add': {'queues': [{'name': 'b'}], 'groups': [{'name': 'g', 'members': ['a', 'b'], 'gap_timeout': "
      "'never'}]}}");
  Producer b = gateway.producer("b");
  put_transactions(b, {2});
  Consumer consumer = gateway.consumer("out");
  EXPECT_EQ(take(consumer, 4), numbers(1, 4));
}

// The fraction of a core that this process uses while this thread sleeps.
double share_of_a_core() {
  constexpr Seconds period{0.3};
  const std::clock_t before = std::clock();
  std::this_thread::sleep_for(period);
  return static_cast<double>(std::clock() - before) / CLOCKS_PER_SEC / period.count();
}

TEST_P(Edits, AMergeThatLosesItsRouteRests) {
  const LocalGateway gateway(
      "'queues': [{'name': 'a'}, {'name': 'out', 'depth': 1}], 'routes': [{'from': 'g', 'to': 'out'}], "
      "'groups': [{'name': 'g', 'members': ['a'], 'gap_timeout': '10ms'}]");
  Producer a = gateway.producer("a");
  put_transactions(a, {1, 2});
  ASSERT_TRUE(reaches(gateway, "a", &EntityStatus::sent, 2));
  gateway.edit("{'remove': {'routes': [{'from': 'g', 'to': 'out'}]}}");
  EXPECT_LT(share_of_a_core(), 0.1);
  gateway.edit("{'add': {'routes': [{'from': 'g', 'to': 'out'}]}}");
  Consumer consumer = gateway.consumer("out");
  EXPECT_EQ(take(consumer, 2), numbers(1, 2));
}

TEST_P(Edits, AQueueThatStopsBatchingRests) {
  const LocalGateway gateway("'queues': [{'name': 'q', 'batch': {'count': 4, 'timeout': '200ms'}}]");
  Producer producer = gateway.producer("q");
  put(producer, {1});
  ASSERT_TRUE(reaches(gateway, "q", &EntityStatus::depth, 1));
  gateway.edit("{'remove': {'queues': ['q']}, 'add': {'queues': [{'name': 'q'}]}}");
  Consumer consumer = gateway.consumer("q");
  EXPECT_EQ(take(consumer, 1), Numbers{1});
  std::this_thread::sleep_for(Seconds(0.2));
  EXPECT_LT(share_of_a_core(), 0.1);
}

TEST_P(Edits, TheConfigurationStartsTheSameGatewayAgain) {
  std::string saved;
  {
    const LocalGateway gateway("'queues': [{'name': 'in', 'depth': 3}]");
    gateway.edit(
        "{'add': {'queues': [{'name': 'größe \\\"2\\\"'}], 'routes': [{'from': 'in', 'to': 'größe "
        "\\\"2\\\"'}]}}");
    saved = gateway.configuration();
  }
  const GatewayServer server = GatewayServer::from_text(saved);
  const Gateway gateway = Gateway::connect(server.name());
  EXPECT_EQ(gateway.configuration(), saved);
  EXPECT_TRUE(Status(gateway).routes.contains("in>größe \"2\""));
}

TEST_P(Edits, Add8000RoutesThatAllWork) {
  constexpr Number count = 8000;
  std::string queues = "{'name': 'out'}";
  std::string routes;
  for (Number i = 0; i < count / 2; ++i) {
    const std::string name = "'q" + std::to_string(i) + "'";
    queues += ", {'name': " + name + "}";
    routes += (i == 0 ? "" : ", ") + ("{'from': 'in', 'to': " + name) + "}";
    routes += ", {'from': " + name + ", 'to': 'out'}";
  }
  const LocalGateway gateway("'queues': [{'name': 'in'}]");
  gateway.edit("{'add': {'queues': [" + queues + "], 'routes': [" + routes + "]}}");
  EXPECT_EQ(Status(gateway).routes.size(), count);
  Producer producer = gateway.producer("in");
  put(producer, {1, 2});
  finish(producer.end());
  Consumer consumer = gateway.consumer("out");
  const Numbers got = take_until_end(consumer);
  EXPECT_EQ(got.size(), count);
  EXPECT_EQ(std::ranges::count(got, 1), count / 2);
  EXPECT_EQ(fates(producer), (Numbers{2, 0, 0}));
  gateway.edit("{'remove': {'routes': [" + routes + "]}}");
  EXPECT_TRUE(Status(gateway).routes.empty());
}

TEST_P(Edits, ALongChainCarriesMessagesAndNamesItsEnd) {
  constexpr int length = 8000;
  std::string queues = "{'name': '0'}";
  std::string routes;
  for (int i = 1; i <= length; ++i) {
    const std::string name = "'" + std::to_string(i) + "'";
    queues += ", {'depth': 1, 'name': " + name + "}";
    routes += (i == 1 ? "" : ", ") + ("{'from': '" + std::to_string(i - 1)) + "', 'to': " + name + "}";
  }
  const LocalGateway gateway("'queues': [" + queues + "], 'routes': [" + routes + "]");
  Producer producer = gateway.producer("0");
  put(producer, numbers(1, 20));
  finish(producer.end());
  EXPECT_TRUE(blocked_by(gateway, "7990>7991", {"\"8000\""}));
  Consumer consumer = gateway.consumer(std::to_string(length));
  EXPECT_EQ(take_until_end(consumer), numbers(1, 20));
}

}  // namespace
}  // namespace troupe::test
