// The paths between two hosts, for layouts of interfaces that real hosts have.
#include "transport/sockets/paths.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <random>
#include <set>

namespace troupe {
namespace {

using testing::ElementsAre;

RosterEntry host(int number, std::vector<std::string> main, std::vector<InterfaceInfo> interfaces) {
  RosterEntry entry{.address = {}, .host = number};
  entry.address.ips = std::move(main);
  entry.address.interfaces = std::move(interfaces);
  return entry;
}

RosterEntry restricted(RosterEntry entry) {
  entry.address.restricted = true;
  return entry;
}

// Gives each path as "interface local > remote remote", so that a test can list them.
std::vector<std::string> seen_from(const RosterEntry& own, const RosterEntry& peer) {
  std::vector<std::string> lines;
  for (const Path& path : paths_between(own, peer, own.host < peer.host)) {
    std::string line = path.interface.empty() ? ">" : path.interface + " " + path.local_ip + " >";
    for (const std::string& ip : path.remote_ips) line += " " + ip;
    lines.push_back(line);
  }
  return lines;
}

const InterfaceInfo docker{"docker0", "172.17.0.1", 16, 10000};

TEST(Paths, AClusterNodeHasItsManagementPortAndItsFabric) {
  const auto root = host(0, {}, {{"eno1", "10.0.0.1", 24, 1000}, {"ib0", "10.1.0.1", 16, 100000}, docker});
  const auto node =
      host(1, {"10.0.0.2"}, {{"eno1", "10.0.0.2", 24, 1000}, docker, {"ibp3s0", "10.1.7.2", 16, 200000}});
  EXPECT_THAT(seen_from(root, node), ElementsAre("> 10.0.0.2", "ib0 10.1.0.1 > 10.1.7.2"));
  EXPECT_THAT(seen_from(node, root), ElementsAre(">", "ibp3s0 10.1.7.2 > 10.1.0.1"));
  const std::vector<Path> paths = paths_between(node, root, false);
  EXPECT_EQ(paths[0].megabits, 1000);
  EXPECT_EQ(paths[1].megabits, 100000);
}

TEST(Paths, RanksOfOneHostHaveOne) {
  const auto rank = host(1, {"10.0.0.2"}, {{"eth0", "10.0.0.2", 24}, {"eth1", "10.1.0.2", 24}});
  EXPECT_THAT(seen_from(restricted(rank), rank), ElementsAre("> 10.0.0.2"));
}

TEST(Paths, BothFamiliesOfAnInterfaceCountOnce) {
  const auto make = [](int number, const std::string& n) {
    return host(number, {"10.0.0." + n, "fd00::" + n},
                {{"eth0", "10.0.0." + n, 24},
                 {"eth0", "fd00::" + n, 64},
                 {"eth1", "fd01::" + n, 64},
                 {"eth1", "10.1.0." + n, 24},
                 {"eth2", "fd02::" + n, 64}});
  };
  EXPECT_THAT(seen_from(make(1, "1"), make(2, "2")),
              ElementsAre("> 10.0.0.2 fd00::2", "eth1 10.1.0.1 > 10.1.0.2", "eth2 fd02::1 > fd02::2"));
}

TEST(Paths, SeveralCardsOnOneSubnetArePairedOneToOne) {
  const auto root =
      host(0, {}, {{"eth0", "10.0.0.1", 24}, {"eth1", "10.0.0.2", 24}, {"eth2", "10.0.0.3", 24}});
  const auto node = host(1, {"10.0.0.12"}, {{"eth0", "10.0.0.11", 24}, {"eth1", "10.0.0.12", 24}});
  EXPECT_THAT(seen_from(root, node), ElementsAre("> 10.0.0.12", "eth1 10.0.0.2 > 10.0.0.11"));
  EXPECT_THAT(seen_from(node, root),
              ElementsAre("> 10.0.0.1 10.0.0.2 10.0.0.3", "eth0 10.0.0.11 > 10.0.0.2"));
}

TEST(Paths, AnAddressThatBothHostsHaveIsNeverUsed) {
  const auto make = [](int number, const std::string& n) {
    return host(number, {"10.0.0." + n},
                {{"eth0", "10.0.0." + n, 24},
                 docker,
                 {"virbr0", "192.168.122.1", 24},
                 {"eth1", "10.1.0.100", 24},
                 {"eth1", "10.1.0." + n, 24}});
  };
  EXPECT_THAT(seen_from(make(1, "1"), make(2, "2")), ElementsAre("> 10.0.0.2", "eth1 10.1.0.1 > 10.1.0.2"));
}

TEST(Paths, KubernetesNodesHaveOnlyTheirMainOne) {
  const auto make = [](int number, const std::string& n) {
    return host(number, {"10.128.0." + n},
                {{"ens4", "10.128.0." + n, 32},
                 {"cni0", "10.244." + n + ".1", 24},
                 {"flannel.1", "10.244." + n + ".0", 32},
                 {"tailscale0", "100.64.0." + n, 32}});
  };
  EXPECT_THAT(seen_from(make(1, "1"), make(2, "2")), ElementsAre("> 10.128.0.2"));
}

TEST(Paths, RacksBehindRoutersKeepTheirMainPath) {
  const auto one = host(1, {"10.1.0.5"}, {{"eth0", "10.1.0.5", 24, 25000}, {"eth1", "192.168.0.1", 23}});
  const auto two = host(2, {"10.2.0.5"}, {{"eth0", "10.2.0.5", 24, 10000}, {"eth1", "192.168.1.2", 23}});
  EXPECT_THAT(seen_from(one, two), ElementsAre("> 10.2.0.5", "eth1 192.168.0.1 > 192.168.1.2"));
  EXPECT_EQ(paths_between(one, two, true)[0].megabits, 10000);
}

TEST(Paths, ASubnetMustHoldBothAddressesAtBothEnds) {
  const auto one = host(1, {"10.0.0.1"}, {{"eth0", "10.0.0.1", 24}, {"eth1", "10.1.0.1", 16}});
  const auto two = host(2, {"10.0.0.2"}, {{"eth0", "10.0.0.2", 24}, {"eth1", "10.1.9.2", 24}});
  EXPECT_THAT(seen_from(one, two), ElementsAre("> 10.0.0.2"));
}

TEST(Paths, HostsThatJoinedByDifferentSubnetsUseBoth) {
  const auto one = host(1, {"10.0.0.1"}, {{"eth0", "10.0.0.1", 24}, {"eth1", "10.1.0.1", 24}});
  const auto two = host(2, {"10.1.0.2"}, {{"eth0", "10.0.0.2", 24}, {"eth1", "10.1.0.2", 24}});
  EXPECT_THAT(seen_from(one, two), ElementsAre("> 10.0.0.2 10.1.0.2", "eth1 10.1.0.1 > 10.1.0.2"));
  EXPECT_THAT(seen_from(two, one), ElementsAre("> 10.0.0.1", "eth1 10.1.0.2 > 10.1.0.1"));
}

TEST(Paths, OneRanksRestrictionBindsBothEnds) {
  const auto root = host(0, {}, {{"eth0", "10.0.0.1", 24}, {"eth1", "10.1.0.1", 24}});
  const auto node = restricted(host(1, {"10.1.0.2"}, {{"eth1", "10.1.0.2", 24}}));
  EXPECT_THAT(seen_from(root, node), ElementsAre("eth1 10.1.0.1 > 10.1.0.2"));
  EXPECT_THAT(seen_from(node, root), ElementsAre("eth1 10.1.0.2 > 10.1.0.1"));
}

TEST(Paths, TwoRestrictionsLeaveWhatTheyHaveInCommon) {
  const auto one = restricted(host(1, {"10.0.0.1"}, {{"eth0", "10.0.0.1", 24}, {"eth2", "10.2.0.1", 24}}));
  const auto two = restricted(host(2, {"10.1.0.2"}, {{"eth1", "10.1.0.2", 24}, {"eth2", "10.2.0.2", 24}}));
  EXPECT_THAT(seen_from(one, two), ElementsAre("eth2 10.2.0.1 > 10.2.0.2"));
}

TEST(Paths, ARestrictionHoldsBehindARouter) {
  const auto one = restricted(host(1, {"10.1.0.5"}, {{"eth1", "10.1.0.5", 24}}));
  const auto two = restricted(host(2, {"172.17.0.1", "10.2.0.5"}, {docker, {"eth1", "10.2.0.5", 24}}));
  const auto three = host(3, {"10.3.0.5"}, {{"eth1", "10.3.0.5", 24}, docker});
  EXPECT_THAT(seen_from(one, three), ElementsAre("eth1 10.1.0.5 > 10.3.0.5"));
  EXPECT_THAT(seen_from(three, two), ElementsAre("> 10.2.0.5"));
  EXPECT_THAT(seen_from(two, three), ElementsAre("> 10.3.0.5"));
}

TEST(Paths, OfManyRailsTheFastestAreKept) {
  const auto make = [](int number) {
    const std::string n = std::to_string(number);
    RosterEntry entry = host(number, {"10.0.0." + n}, {});
    for (int rail = 0; rail < 12; ++rail) {
      const std::string r = std::to_string(rail);
      entry.address.interfaces.push_back(
          {"eth" + r, ("10." + r).append(".0.").append(n), 24, 1000 * (rail + 1)});
    }
    return entry;
  };
  const std::vector<Path> paths = paths_between(make(1), make(2), true);
  ASSERT_EQ(paths.size(), max_paths);
  EXPECT_EQ(paths[1].interface, "eth11");
  EXPECT_EQ(paths.back().interface, "eth5");
}

TEST(Paths, NonsenseFromAPeerGivesNoFurtherPath) {
  const auto own = host(1, {"10.0.0.1"}, {{"eth0", "10.0.0.1", 24}, {"eth1", "10.1.0.1", 24}});
  const auto peer =
      host(2, {"10.0.0.2"}, {{"a", "", 24}, {"b", "10.1.0.2", 4000}, {"c", "::2", 24}, {"d", "x", -1}});
  EXPECT_THAT(seen_from(own, peer), ElementsAre("> 10.0.0.2"));
}

TEST(Paths, BothEndsAgreeOnRandomLayouts) {
  std::mt19937 random(1);
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  const auto make = [&](int number) {
    RosterEntry entry = host(number, {}, {});
    for (int last = 1, count = 1 + below(12); last <= count; ++last) {
      const std::string subnet = std::to_string(below(4));
      const std::string end = std::to_string(below(8) == 0 ? last : 100 * number + last);
      entry.address.interfaces.push_back(
          {"eth" + std::to_string(below(10)),
           (below(3) == 0 ? "fd0" + subnet + "::" : "10." + subnet + ".0.").append(end), 24,
           1000 * below(3)});
    }
    if (below(3) > 0) entry.address.ips = {entry.address.interfaces.back().ip};
    entry.address.restricted = !entry.address.ips.empty() && below(4) == 0;
    return entry;
  };
  std::size_t further_paths = 0;
  for (int trial = 0; trial < 1000; ++trial) {
    const RosterEntry lower = make(1);
    const RosterEntry higher = make(2);
    const std::vector<Path> up = paths_between(lower, higher, true);
    const std::vector<Path> down = paths_between(higher, lower, false);
    ASSERT_EQ(up.size(), down.size());
    ASSERT_EQ(up[0].megabits, down[0].megabits);
    std::set<std::string> used{up[0].interface};
    for (std::size_t index = 1; index < up.size(); ++index, ++further_paths) {
      ASSERT_THAT(up[index].remote_ips, ElementsAre(down[index].local_ip));
      ASSERT_THAT(down[index].remote_ips, ElementsAre(up[index].local_ip));
      ASSERT_TRUE(used.insert(up[index].interface).second);
    }
  }
  EXPECT_GT(further_paths, 500);
}

}  // namespace
}  // namespace troupe
