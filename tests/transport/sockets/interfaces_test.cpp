// Listing a host's interfaces and connecting by one of them, on hosts that are network namespaces.
#include "transport/sockets/interfaces.hpp"

#include <gmock/gmock.h>

#include <asio/write.hpp>

#include "tests/support/hosts.hpp"
#include "transport/sockets/connect.hpp"

namespace troupe::test {
namespace {

using testing::ElementsAre;

class Interfaces : public HostsTest {
 protected:
  static void on_a_host(const std::string& setup, const std::function<void()>& body) {
    run({{.addresses = {"192.0.2.1/24", "fd00::1/64 nodad"},
          .root = "",
          .setup = setup,
          .cards = {{"198.51.100.1/25", "switch1"}, {"203.0.113.1/24", "switch2"}},
          .ranks = 1}},
        [&](int) { body(); });
  }

  static PeerAddress described(std::vector<std::string> ips, std::vector<std::string> allowed = {}) {
    PeerAddress address;
    address.ips = std::move(ips);
    Settings settings;
    settings.interfaces = std::move(allowed);
    describe_interfaces(address, settings);
    return address;
  }

  static std::vector<std::string> listed(const PeerAddress& address) {
    std::vector<std::string> lines;
    lines.reserve(address.interfaces.size());
    for (const InterfaceInfo& each : address.interfaces)
      lines.push_back(each.name + " " + each.ip + "/" + std::to_string(each.prefix));
    return lines;
  }
};

TEST_F(Interfaces, AreThoseThatCanCarryTraffic) {
  on_a_host("ip address add dev wire 169.254.0.7/16; ip address add dev wire1 10.9.0.1/16 label wire1:0", [] {
    ASSERT_TRUE(shell("ip -n site link set host0-2 down"));
    ASSERT_TRUE(eventually([] { return !is_interface_up("wire2"); }));
    const PeerAddress address = described({"192.0.2.1"});
    EXPECT_THAT(listed(address), ElementsAre("wire 192.0.2.1/24", "wire1 10.9.0.1/16",
                                             "wire1 198.51.100.1/25", "wire fd00::1/64"));
    EXPECT_THAT(address.interfaces, testing::Each(testing::Field(&InterfaceInfo::megabits, 10000)))
        << "the speed that every veth reports";
    EXPECT_FALSE(address.restricted);
    ASSERT_TRUE(shell("ip link set wire1 down"));
    EXPECT_EQ(interface_with_address("10.9.0.1"), "wire1");
  });
}

TEST_F(Interfaces, AreFewAndIncludeTheMainAddressHoweverManyAHostHas) {
  on_a_host(
      "for i in $(seq 40); do echo link add pod$i up type veth peer name end$i; echo link set end$i up;"
      "echo address add dev pod$i 10.$i.0.1/24; echo address add dev wire 10.0.$i.1/32; done | ip -batch -",
      [] {
        const PeerAddress address = described({"10.40.0.1"});
        ASSERT_EQ(address.interfaces.size(), 32);
        EXPECT_EQ(address.interfaces[0].name, "pod40");
        EXPECT_LE(std::ranges::count(address.interfaces, "wire", &InterfaceInfo::name), 4);
      });
}

TEST_F(Interfaces, KeepToTheSetting) {
  on_a_host("true", [] {
    EXPECT_THAT(described({"192.0.2.1", "fd00::1"}, {"wire"}).ips, ElementsAre("192.0.2.1", "fd00::1"));
    EXPECT_THAT(described({"203.0.113.1"}, {"wi*"}).ips, ElementsAre("203.0.113.1"));
    EXPECT_THAT(described({}, {"wire2", "wire1"}).ips, ElementsAre("198.51.100.1", "203.0.113.1"));
    const PeerAddress moved = described({"192.0.2.1"}, {"absent", "wire1"});
    EXPECT_THAT(moved.ips, ElementsAre("198.51.100.1"));
    EXPECT_THAT(listed(moved), ElementsAre("wire1 198.51.100.1/25"));
    EXPECT_TRUE(moved.restricted);
    EXPECT_THAT(described({"127.0.0.1"}, {"lo"}).ips, ElementsAre("127.0.0.1"));
    EXPECT_TRUE(fails([] { described({}, {"wir", "ib*"}); }, ErrorCode::invalid_argument, "=wir,ib* "));
    EXPECT_TRUE(fails([] { described({}, {"lo"}); }, ErrorCode::invalid_argument, "has wire, wire1, wire2"));
  });
}

Socket connect_now(asio::io_context& io, const Path& path, std::uint16_t port) {
  Socket socket(io);
  std::exception_ptr failure;
  const auto dial = [&]() -> Async<> {
    std::vector<Endpoint> endpoints{
        asio::ip::tcp::endpoint(asio::ip::make_address(path.remote_ips[0]), port)};
    socket = co_await connect(io, std::move(endpoints), 5s, &path);
  };
  launch(io, dial(), [&](const std::exception_ptr& thrown) { failure = thrown; });
  io.restart();
  io.run();
  if (failure) std::rethrow_exception(failure);
  return socket;
}

// Both interfaces are on one subnet, so the routing table alone would send everything by the first.
TEST_F(Interfaces, CarryTheConnectionsThatAreBoundToThem) {
  constexpr std::uint16_t port = 29400;
  constexpr std::size_t bytes = 32U << 10;
  std::vector<Host> two = hosts(2);
  for (Host& host : two) host.ranks = 1;
  two[1].setup =
      "echo 1 >/proc/sys/net/ipv4/conf/all/arp_ignore; echo 2 >/proc/sys/net/ipv4/conf/all/rp_filter";
  two[1].cards = {{"192.0.2.12/24", "switch"}};
  const auto step = make_shared_with_children<std::atomic<int>>();
  run(two, [&](int rank) {
    asio::io_context io;
    if (rank == 0) {
      const Listener listener = listen_on_all_addresses(io, port);
      ++*step;
      ASSERT_TRUE(eventually([&] { return *step == 2; }));
      return;
    }
    const std::shared_ptr<void> finish(nullptr, [&](void*) { ++*step; });
    ASSERT_TRUE(eventually([&] { return *step == 1; }));
    const Path path{"wire1", "192.0.2.12", {"192.0.2.1"}};
    Socket socket = connect_now(io, path, port);
    EXPECT_EQ(describe(socket.local_endpoint()).substr(0, 11), "192.0.2.12 ");
    asio::write(socket, asio::buffer(std::string(bytes, 'x')));
    EXPECT_TRUE(eventually([&] { return bytes_sent_by("wire1") > bytes; }, 5s));
    EXPECT_LT(bytes_sent_by("wire"), bytes);
    EXPECT_THROW(connect_now(io, path, port + 1), ConnectionRefused);

    for (const char* change :
         {"ip link set wire1 down", "ip address flush dev wire1", "ip link delete wire1"}) {
      ASSERT_TRUE(shell(change));
      EXPECT_TRUE(fails([&] { connect_now(io, path, port + 1); }, ErrorCode::peer_silent, "wire1 is down"))
          << change;
    }
  });
}

}  // namespace
}  // namespace troupe::test
