#include "tests/support/hosts.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <sstream>

namespace troupe::test {
namespace {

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
         shell("ip link add switch type bridge; ip link set switch up; ip netns attach site $$");
}

bool plug_in(const Host& host, int index) {
  const std::string name = "host" + std::to_string(index);
  const auto cable = [&](const std::string& port, const std::string& wire, const std::string& bridge) {
    return "; ip link add " + port + " type veth peer name " + wire + " netns " + name + "; ip link set " +
           port + " master " + bridge + " up";
  };
  std::string script = "ip netns add " + name + cable(name, "wire", "switch");
  std::string cards_up;
  for (std::size_t number = 1; number <= host.cards.size(); ++number) {
    const auto& [address, bridge] = host.cards[number - 1];
    const std::string wire = "wire" + std::to_string(number);
    script.append("; ip link show ").append(bridge).append(" >/dev/null 2>&1 || ");
    script.append("ip link add ").append(bridge).append(" up type bridge");
    script += cable(name + "-" + std::to_string(number), wire, bridge);
    cards_up.append("; ip address add dev ").append(wire).append(" ").append(address);
    cards_up.append("; ip link set ").append(wire).append(" up");
  }
  script += "; ip netns exec " + name + " sh -ec 'ip link set lo up; " + host.setup;
  for (const std::string& address : host.addresses) script += "; ip address add dev wire " + address;
  return shell(script + "; ip link set wire up" + cards_up + "'") &&
         write_file("/run/" + name + ".hosts", host.hosts_file);
}

void enter(const Host& host, int index) {
  const std::string name = "host" + std::to_string(index);
  ASSERT_EQ(setns(open(("/run/netns/" + name).c_str(), O_RDONLY | O_CLOEXEC), CLONE_NEWNET), 0);
  ASSERT_EQ(unshare(CLONE_NEWNS | CLONE_NEWUTS), 0);
  ASSERT_EQ(sethostname(host.name.data(), host.name.size()), 0);
  ASSERT_EQ(mount(("/run/" + name + ".hosts").c_str(), "/etc/hosts", nullptr, MS_BIND, nullptr), 0);
}

}  // namespace

bool shell(const std::string& script) {
  return std::system(("set -e; PATH=$PATH:/usr/sbin:/sbin; " + script).c_str()) == 0;
}

bool write_file(const std::string& path, const std::string& text) {
  return static_cast<bool>(std::ofstream(path) << text << std::flush);
}

std::uint64_t bytes_sent_by(const std::string& interface) {
  std::ifstream lines("/proc/net/dev");
  for (std::string line; std::getline(lines, line);) {
    std::istringstream fields(line);
    std::string name;
    if (!(fields >> name) || name != interface + ":") continue;
    // Eight counters of what was received come first.
    std::uint64_t value = 0;
    for (int column = 0; column < 9; ++column) fields >> value;
    return value;
  }
  throw std::runtime_error("this host has no interface " + interface);
}

bool HostsTest::can_make(const Host& host) {
  return static_cast<bool>(Process([&] { _exit(isolate() && plug_in(host, 0) ? 0 : 1); }).passed());
}

void HostsTest::SetUp() {
  if (!can_make({{"fd00::1/64 nodad"}, ""})) {
    GTEST_SKIP() << "needs iproute2, IPv6, and the right to make namespaces, bridges and veth pairs";
  }
}

std::vector<Host> HostsTest::hosts(int count) {
  std::vector<Host> made;
  for (int i = 1; i <= count; ++i) made.push_back({{"192.0.2." + std::to_string(i) + "/24"}, "192.0.2.1"});
  return made;
}

void HostsTest::run(const std::vector<Host>& hosts, const std::function<void(int)>& body,
                    const std::function<void(std::vector<Process>&)>& supervise) {
  Process site([&] {
    ASSERT_TRUE(isolate());
    std::vector<int> host_of;
    for (int index = 0; index < std::ssize(hosts); ++index) {
      ASSERT_TRUE(plug_in(hosts[index], index));
      host_of.insert(host_of.end(), hosts[index].ranks, index);
    }
    const int size = static_cast<int>(host_of.size());
    std::vector<Process> ranks;
    ranks.reserve(size);
    for (int rank = 0; rank < size; ++rank) {
      ranks.emplace_back([&] {
        const Host& host = hosts[host_of[rank]];
        ASSERT_NO_FATAL_FAILURE(enter(host, host_of[rank]));
        become_rank(rank, size, host.root + ":29400");
        body(rank);
      });
    }
    supervise(ranks);
  });
  EXPECT_TRUE(site.passed());
}

}  // namespace troupe::test
