// Idle connections must not lock anyone out of a gateway, and a crowd of clients must leave room for an
// operator's requests.
#include "tests/api/gateway/children.hpp"
#include "tests/support/connections.hpp"

namespace troupe::test {
namespace {

TEST(Strangers, IdleAtEveryListenerOfAGatewayKeepNobodyOut) {
  if (!IdleConnections::make_room()) GTEST_SKIP() << "needs 4,000 descriptors";
  const Peers peers;
  const std::string name = unique_name();
  const auto listeners = make_shared_with_children<std::array<SocketAddress, 3>>();
  Child right([&](ChildSync& child_sync) {
    limit_descriptors();
    const GatewayServer server = GatewayServer::from_text(gateway_file(name, peers.keys(1, receiver_keys())));
    const std::vector<SocketAddress> own = own_listeners();
    ASSERT_EQ(own.size(), listeners->size()) << "for clients, and for links over shared memory and TCP";
    std::ranges::copy(own, listeners->begin());
    child_sync.ready_and_sleep();
  });
  // Run the sender in a child. In this process, the idle connections would use up the descriptors that it
  // keeps in reserve.
  const std::string left_name = unique_name();
  Child left = gateway_child(left_name, peers.keys(0, sender_keys()));
  right.start();
  std::deque<IdleConnections> strangers;
  for (const SocketAddress& address : *listeners) strangers.emplace_back(address);

  // Make the idle connections outlast the test, so that it cannot pass just because they time out.
  const ScopedVariable peer_timeout("TROUPE_PEER_TIMEOUT", "20");
  const Clock::time_point start = Clock::now();
  Consumer consumer = Gateway::connect(name).consumer("out");
  Gateway::connect(name).producer("out").close();
  EXPECT_LT(Seconds(Clock::now() - start).count(), runs_slowly() ? 15 : 3);
  left.start();
  Producer producer = Gateway::connect(left_name).producer("in");
  put(producer, {1});
  EXPECT_EQ(take(consumer, 1), Numbers{1});
  EXPECT_LT(right.descriptors(), 250);
}

TEST(Crowds, OfProducersLeaveRoomForConsumersAndOfConsumersForTheOperator) {
  if (!IdleConnections::make_room()) GTEST_SKIP() << "needs 4,000 descriptors";
  const std::string name = unique_name();
  Child server([&](ChildSync& child_sync) {
    limit_descriptors(256);
    const LocalGateway gateway("'queues': [{'name': 'q'}, {'name': 'idle'}]", name);
    child_sync.ready_and_sleep();
  });
  server.start();
  const Gateway gateway = Gateway::connect(name);
  std::vector<Producer> producers;
  const auto add_producers = [&] {
    while (producers.size() < 256) producers.push_back(gateway.producer("q"));
  };
  ASSERT_TRUE(fails(add_producers, ErrorCode::limit, "takes no more producers"));
  ASSERT_GT(producers.size(), 50);
  Consumer consumer = gateway.consumer("q");
  put(producers.back(), {1});
  EXPECT_EQ(take(consumer, 1), Numbers{1});

  std::vector<Consumer> consumers;
  const auto add_consumers = [&] {
    while (consumers.size() < 256) consumers.push_back(gateway.consumer("idle"));
  };
  EXPECT_TRUE(fails(add_consumers, ErrorCode::limit, "takes no more consumers"));
  EXPECT_GT(consumers.size(), 20);
  EXPECT_EQ(Status(gateway).name, name);
  gateway.change(R"({"add": {"queues": [{"name": "new"}]}})");

  consumers.clear();
  producers.clear();
  EXPECT_TRUE(eventually([&] { return !error_of([&] { gateway.producer("q").close(); }); }));
}

}  // namespace
}  // namespace troupe::test
