// Ranks on several hosts must find each other, whatever the hosts' names and addresses are.
#include "tests/support/hosts.hpp"

#include <fstream>

#include "tests/support/cases.hpp"

namespace troupe::test {
namespace {

class Hosts : public HostsTest {
 protected:
  static void run(const std::vector<Host>& hosts, const std::function<void(int)>& body = run_cases) {
    HostsTest::run(hosts, body);
  }

  static void run_cases(int /*rank*/) { exercise(Communicator::from_env()); }

  static void exercise(Communicator world) {
    EXPECT_TRUE(run_case({.ranks = world.size(), .kind = Kind::all_to_all, .count = 100}, world));
    EXPECT_GT(proc_field_bytes("/proc/self/status", "RssShmem:"), 0) << "ranks on one host share memory";
    for (int seed = 0; seed < 40; ++seed) EXPECT_TRUE(run_case(random_case(seed, world, false), world));
    world.close();
  }
};

TEST_F(Hosts, WithOneNameThatResolvesNowhereMeetOverIpv4) {
  run({{{"192.0.2.1/24"}, "192.0.2.1"}, {{"192.0.2.2/24"}, "192.0.2.1"}, {{"192.0.2.3/24"}, "192.0.2.1"}});
}

TEST_F(Hosts, MeetOverIpv6Alone) {
  run({{{"fd00::1/64 nodad"}, "[fd00::1]"}, {{"fd00::2/64 nodad"}, "[fd00::1]"}});
}

TEST_F(Hosts, OfOneFamilyEachMeetADualStackHost) {
  run({{{"192.0.2.1/24"}, "192.0.2.1"}, {{"192.0.2.2/24", "fd00::2/64 nodad"}, "192.0.2.1"}});
  run({{{"192.0.2.1/24", "fd00::1/64 nodad"}, "192.0.2.1"},
       {{"192.0.2.2/24", "fd00::2/64 nodad"}, "192.0.2.1"},
       {{"fd00::3/64 nodad"}, "[fd00::1]"}});
}

TEST_F(Hosts, WhoseOwnNamesResolveToLoopbackMeet) {
  run({{{"192.0.2.1/24"}, "left", "left", "127.0.1.1 left\n192.0.2.2 right\n"},
       {{"192.0.2.2/24"}, "left", "right", "127.0.1.1 right\n192.0.2.1 left\n"}});
}

constexpr const char* container_bridge =
    "ip link add docker0 type bridge; ip address add dev docker0 198.51.100.1/24; ip link set docker0 up";

std::vector<Host> hosts_with_identical_bridges() {
  std::vector<Host> hosts{{{"192.0.2.1/24"}, "192.0.2.1"}, {{"192.0.2.2/24"}, "192.0.2.1"}};
  for (Host& host : hosts) host.setup = container_bridge;
  return hosts;
}

TEST_F(Hosts, WithIdenticalBridgesMeet) { run(hosts_with_identical_bridges()); }

TEST_F(Hosts, WithIdenticalBridgesMeetByARootInfoThatOffersEveryAddress) {
  run(hosts_with_identical_bridges(), [](int rank) {
    if (rank == 0) {
      ASSERT_TRUE(write_file("/run/invitation", RootInfo::create().text() + "\n"));
    }
    std::string text;
    ASSERT_TRUE(eventually([&] { return std::getline(std::ifstream("/run/invitation"), text).good(); }));
    exercise(Communicator::from_root_info(RootInfo::from_text(text), rank, 4));
  });
}

TEST_F(Hosts, ThatCannotResolveTheRootSaySo) {
  run({{{"192.0.2.1/24"}, "nowhere.invalid"}, {{"192.0.2.2/24"}, "nowhere.invalid"}}, [](int rank) {
    const auto join = [] { Communicator::from_env({.timeout = 500ms}); };
    EXPECT_TRUE(
        fails(join, ErrorCode::timeout, rank == 0 ? "ranks 1, 2, 3" : "cannot resolve \"nowhere.invalid\""));
  });
}

}  // namespace
}  // namespace troupe::test
