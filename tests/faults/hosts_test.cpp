// Several hosts, as network namespaces that the test makes. They have no way out, and vanish with it.
#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

#include <fcntl.h>
#include <cstdlib>
#include <fstream>

#include "tests/support/cases.hpp"
#include "tests/support/processes.hpp"

namespace troupe::test {
namespace {

bool shell(const std::string& script) {
  return std::system(("set -e; PATH=$PATH:/usr/sbin:/sbin; " + script).c_str()) == 0;
}

bool write_file(const std::string& path, const std::string& text) {
  return static_cast<bool>(std::ofstream(path) << text << std::flush);
}

// Gives this process its own mounts and network, with a bridge and an empty /run.
bool isolate() {
  const uid_t user = geteuid();
  const gid_t group = getegid();
  if (unshare(CLONE_NEWNS | CLONE_NEWNET | (user == 0 ? 0 : CLONE_NEWUSER)) != 0) return false;
  const bool privileged =
      user == 0 || (write_file("/proc/self/setgroups", "deny") &&
                    write_file("/proc/self/uid_map", "0 " + std::to_string(user) + " 1") &&
                    write_file("/proc/self/gid_map", "0 " + std::to_string(group) + " 1"));
  return privileged && mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0 &&
         mount("none", "/run", "tmpfs", 0, nullptr) == 0 &&
         shell("ip link add switch type bridge; ip link set switch up");
}

struct Host {
  /// Of the interface on the switch, as `ip address add` takes them.
  std::vector<std::string> addresses;
  /// How this host's ranks name the root.
  std::string root;
  std::string name = "node";
  std::string hosts_file = "127.0.0.1 localhost\n";
  /// Run in the host's namespace.
  std::string setup = "true";
};

bool plug_in(const Host& host, int index) {
  const std::string name = "host" + std::to_string(index);
  std::string script = "ip netns add " + name + "; ip link add " + name + " type veth peer name wire netns " +
                       name + "; ip link set " + name + " master switch up; ip netns exec " + name +
                       " sh -ec 'ip link set lo up; " + host.setup;
  for (const std::string& address : host.addresses) script += "; ip address add dev wire " + address;
  return shell(script + "; ip link set wire up'") && write_file("/run/" + name + ".hosts", host.hosts_file);
}

void enter(const Host& host, int index) {
  const std::string name = "host" + std::to_string(index);
  ASSERT_EQ(setns(open(("/run/netns/" + name).c_str(), O_RDONLY | O_CLOEXEC), CLONE_NEWNET), 0);
  ASSERT_EQ(unshare(CLONE_NEWNS | CLONE_NEWUTS), 0);
  ASSERT_EQ(sethostname(host.name.data(), host.name.size()), 0);
  ASSERT_EQ(mount(("/run/" + name + ".hosts").c_str(), "/etc/hosts", nullptr, MS_BIND, nullptr), 0);
}

class Hosts : public testing::Test {
 protected:
  void SetUp() override {
    const Host probe{{"fd00::1/64 nodad"}, ""};
    if (!Process([&] { _exit(isolate() && plug_in(probe, 0) ? 0 : 1); }).passed()) {
      GTEST_SKIP() << "needs iproute2, IPv6, and the right to make namespaces, bridges and veth pairs";
    }
  }

  /// Runs `body` with its rank in two processes on each host.
  static void run(const std::vector<Host>& hosts, const std::function<void(int)>& body = run_cases) {
    Process site([&] {
      ASSERT_TRUE(isolate());
      const int count = static_cast<int>(hosts.size());
      for (int index = 0; index < count; ++index) ASSERT_TRUE(plug_in(hosts[index], index));
      std::vector<Process> ranks;
      ranks.reserve(2 * hosts.size());
      for (int rank = 0; rank < 2 * count; ++rank) {
        ranks.emplace_back([&] {
          ASSERT_NO_FATAL_FAILURE(enter(hosts[rank / 2], rank / 2));
          become_rank(rank, 2 * count, hosts[rank / 2].root + ":29400");
          body(rank);
        });
      }
      expect_all_passed(ranks);
    });
    EXPECT_TRUE(site.passed());
  }

  static void run_cases(int /*rank*/) { exercise(Communicator::from_env()); }

  static void exercise(Communicator world) {
    EXPECT_TRUE(run_case({.ranks = world.size(), .kind = Kind::all_to_all, .count = 100}, world));
    EXPECT_GT(memory_figure("/proc/self/status", "RssShmem:"), 0) << "ranks on one host share memory";
    for (int seed = 0; seed < 40; ++seed) EXPECT_TRUE(run_case(random_case(seed, world, false), world));
    world.close();
  }

 private:
  Variable timeout_{"TROUPE_TIMEOUT", "20"};
  Variable secret_{"TROUPE_SECRET", "test"};
  Variable transport_{"TROUPE_TRANSPORT", ""};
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
