// Connections that say nothing keep neither clients nor linked gateways out.
#include "tests/gateway/children.hpp"
#include "tests/support/connections.hpp"

namespace troupe::test {
namespace {

TEST(Strangers, IdleAtEveryListenerOfAGatewayKeepNobodyOut) {
  if (!IdleConnections::make_room()) GTEST_SKIP() << "needs 4,000 descriptors";
  const Peers peers;
  const std::string name = unique_name();
  const auto listeners = make_shared_with_children<std::array<SocketAddress, 3>>();
  Child right([&](Gate& gate) {
    limit_descriptors();
    const GatewayServer server = GatewayServer::from_text(gateway_file(name, peers.keys(1, receiver_keys())));
    const std::vector<SocketAddress> own = own_listeners();
    ASSERT_EQ(own.size(), listeners->size()) << "for clients, and for links over shared memory and TCP";
    std::ranges::copy(own, listeners->begin());
    gate.stay();
  });
  right.start();
  std::deque<IdleConnections> strangers;
  for (const SocketAddress& address : *listeners) strangers.emplace_back(address);

  // Left to themselves, the connections would stay for longer than this.
  const Variable peer_timeout("TROUPE_PEER_TIMEOUT", "20");
  Consumer consumer = Gateway::connect(name).consumer("out");
  const Served left(peers.keys(0, sender_keys()));
  Producer producer = left.producer("in");
  put(producer, {1});
  EXPECT_EQ(take(consumer, 1), Numbers{1});
  EXPECT_LT(right.descriptors(), 250);
}

}  // namespace
}  // namespace troupe::test
