// What someone on the path between two hosts can read and change, for a job and for a pair of gateways. The
// tests with encryption off show that the attack works when nothing stops it.
#include <fmt/core.h>

#include <troupe/gateway.hpp>

#include "tests/end_to_end/faults/wiretap.hpp"
#include "tests/support/hosts.hpp"

namespace troupe::test {
namespace {

enum class Traffic : std::uint8_t { job, gateways };

std::string orders() {
  std::string text;
  while (text.size() < 8000) text += "pay 100;";
  return text;
}

// Ranks 0 and 2 are on different hosts.
constexpr int payer = 0;
constexpr int payee = 2;

class Wiretapped : public HostsTest, public testing::WithParamInterface<Traffic> {
 protected:
  void SetUp() override {
    HostsTest::SetUp();
    if (!IsSkipped() && !Wiretap::is_possible()) GTEST_SKIP() << "needs packet sockets";
  }

  /// Sends the orders twice from one host to the other. The wiretap changes `forgeries` packets from the
  /// second time on, when the connection is already there. Returns whether they arrived unchanged that time.
  bool orders_arrive_intact(int forgeries, const char* payer_setting = "", const char* payee_setting = "") {
    forgeries_ = forgeries;
    const auto play = [&](int rank) {
      setenv("TROUPE_ENCRYPTION", rank < payee ? payer_setting : payee_setting, 1);
      ASSERT_TRUE(eventually([&] { return shared_->tap.is_ready.load(); }));
      GetParam() == Traffic::job ? play_rank(rank) : play_gateway(rank);
    };
    run(hosts(2), play, [&](std::vector<Process>& ranks) {
      const Wiretap wiretap(shared_->tap);
      expect_all_passed(ranks);
    });
    EXPECT_EQ(shared_->received, 2);
    EXPECT_EQ(shared_->tap.forgeries_left, 0);
    return shared_->is_intact;
  }

  [[nodiscard]] int readable_packets() const { return shared_->tap.readable_packets; }

 private:
  struct Shared {
    WiretapState tap;
    std::atomic<int> received;
    std::atomic<bool> is_intact;
  };

  void send_twice(const std::function<void(const std::string&)>& send) {
    send(orders());
    ASSERT_TRUE(eventually([&] { return shared_->received == 1; }));
    shared_->tap.forgeries_left = forgeries_;
    send(orders());
    ASSERT_TRUE(eventually([&] { return shared_->received == 2; }));
  }

  void receive_twice(const std::function<std::string()>& receive) {
    for (int time = 0; time < 2; ++time) {
      shared_->is_intact = receive() == orders();
      ++shared_->received;
    }
  }

  void play_rank(int rank) {
    Communicator world = Communicator::from_env();
    if (rank == payer) send_twice([&](const std::string& text) { world.send(std::span(text), payee).get(); });
    if (rank == payee) {
      receive_twice([&] {
        std::string text(orders().size(), 0);
        world.recv(std::span(text), payer).get();
        return text;
      });
    }
    world.barrier().get();
    world.close();
  }

  void play_gateway(int rank) {
    if (rank != payer && rank != payee) return;
    setenv("TROUPE_SECRET", "swordfish", 1);
    const GatewayServer server = GatewayServer::from_text(fmt::format(
        R"({{"name": "bank", "rank": {0}, "peers": ["192.0.2.1:7001", "192.0.2.2:7001"],
            "listen": "0.0.0.0:7001", "state": "/run/bank{0}", "queues": [{{"name": "orders"}}],
            "channels": [{{"name": "wire", "tag": 1}}], "routes": [{{"from": "{1}", "to": "{2}"}}]}})",
        rank / 2, rank == payer ? "orders" : "wire", rank == payer ? "wire" : "orders"));
    const Gateway gateway = Gateway::connect("bank");
    if (rank == payer) {
      Producer producer = gateway.producer("orders");
      send_twice([&](const std::string& text) { producer.send(std::span(text)).get(); });
      return;
    }
    Consumer consumer = gateway.consumer("orders");
    receive_twice([&] {
      Message message = consumer.receive({.timeout = hang_limit}).get();
      std::string text(reinterpret_cast<const char*>(message.data()), message.size());
      message.ack();
      return text;
    });
  }

  std::shared_ptr<Shared> shared_ = make_shared_with_children<Shared>();
  int forgeries_ = 0;
  ScopedVariable quiet_{"TROUPE_LOG", "off"};
};

INSTANTIATE_TEST_SUITE_P(, Wiretapped, testing::Values(Traffic::job, Traffic::gateways),
                         [](const auto& each) { return each.param == Traffic::job ? "job" : "gateways"; });

TEST_P(Wiretapped, ShowsNothingByDefault) {
  EXPECT_TRUE(orders_arrive_intact(0));
  EXPECT_EQ(readable_packets(), 0);
}

TEST_P(Wiretapped, ShowsNothingIfOnlyOneHostHasEncryptionOff) {
  EXPECT_TRUE(orders_arrive_intact(0, "off", ""));
  EXPECT_EQ(readable_packets(), 0);
}

TEST_P(Wiretapped, SendsChangedDataAgain) {
  EXPECT_TRUE(orders_arrive_intact(1));
  EXPECT_EQ(readable_packets(), 0);
}

TEST_P(Wiretapped, IsReadAndChangedWithEncryptionOff) {
  EXPECT_FALSE(orders_arrive_intact(1, "off", "off"));
  EXPECT_GT(readable_packets(), 0);
}

}  // namespace
}  // namespace troupe::test
