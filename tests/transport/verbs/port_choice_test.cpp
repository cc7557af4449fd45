// The choice of RDMA ports, on tables like those of real hosts.
#include "transport/verbs/port_choice.hpp"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <climits>
#include <map>
#include <random>

#include "tests/support/errors.hpp"
#include "tests/transport/verbs/host_tables.hpp"
#include "transport/verbs/port_table.hpp"

namespace troupe::test {
namespace {

using enum GidKind;
using testing::Each;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::Pair;
using testing::SizeIs;
using verbs::PortPair;
using verbs::RankPlace;
using verbs::Reach;
using verbs::VerbsSettings;

VerbsSettings settings_from(std::map<std::string, std::string> variables) {
  Settings settings;
  settings.transport_variables = std::move(variables);
  return verbs::read_verbs_settings(settings);
}

VerbsSettings only(const std::string& devices) { return settings_from({{"TROUPE_VERBS_DEVICE", devices}}); }

PortOffer offer(const Host& host, const RankPlace& place = {}) { return verbs::offer_ports(host, {}, place); }

std::vector<PortPair> pairs_of(const Host& own, const Host& peer) {
  return verbs::rank_pairs(offer(own), offer(peer));
}

Names devices_of(const PortOffer& offered) {
  Names names;
  for (const RdmaPort& port : offered.ports) names.push_back(port.device);
  return names;
}

// Such as "2-3", for this end's mlx5_2 and the peer's mlx5_3.
std::string label(const PortPair& pair) {
  return pair.own.device.substr(5) + "-" + pair.peer.device.substr(5);
}

Names chosen(const std::vector<PortPair>& ranked, int limit = verbs::max_queue_pairs) {
  Names labels;
  for (const std::size_t index : verbs::choose_pairs(ranked, limit)) labels.push_back(label(ranked[index]));
  return labels;
}

Names chosen(const PortOffer& own, const PortOffer& peer) {
  return chosen(verbs::rank_pairs(own, peer), std::min(own.share, peer.share));
}

// How many links each pair of ports carries, when each of `ranks` ranks of one host has a link to those ranks
// of another that `is_linked` accepts.
std::map<std::string, int> load_on_rails(int ranks, bool bound,
                                         const std::function<bool(int, int)>& is_linked) {
  const auto place = [&](int rank) {
    return bound ? RankPlace{rank / (ranks / 2), rank % (ranks / 2), ranks / 2} : RankPlace{-1, rank, ranks};
  };
  std::map<std::string, int> load;
  for (int left = 0; left < ranks; ++left) {
    for (int right = 0; right < ranks; ++right) {
      if (!is_linked(left, right)) continue;
      for (const std::string& pair :
           chosen(offer(eight_rails(1), place(left)), offer(eight_rails(2), place(right))))
        ++load[pair];
    }
  }
  return load;
}

std::map<std::string, int> on_every_rail(int links) {
  std::map<std::string, int> load;
  for (int rail = 0; rail < 8; ++rail) load[fmt::format("{0}-{0}", rail)] = links;
  return load;
}

TEST(RdmaRails, CarryEqualLoadsForRingsAndForAllToAll) {
  for (const bool bound : {true, false}) {
    SCOPED_TRACE(bound ? "bound" : "not bound");
    EXPECT_EQ(load_on_rails(8, bound, std::equal_to()), on_every_rail(1));
    EXPECT_EQ(load_on_rails(8, bound, [](int left, int right) { return right == (left + 1) % 8; }),
              on_every_rail(1));
    EXPECT_EQ(load_on_rails(8, bound, [](int, int) { return true; }), on_every_rail(8));
  }
}

TEST(RdmaRails, AreAllUsedByFewerOrMoreRanksThanThereAreRails) {
  for (const bool bound : {true, false}) {
    SCOPED_TRACE(bound ? "bound" : "not bound");
    EXPECT_EQ(load_on_rails(2, bound, std::equal_to()), on_every_rail(1));
    EXPECT_EQ(load_on_rails(4, bound, std::equal_to()), on_every_rail(1));
    EXPECT_EQ(load_on_rails(6, bound, std::equal_to()), on_every_rail(1));
    EXPECT_EQ(load_on_rails(32, bound, std::equal_to()), on_every_rail(4));
  }
}

TEST(RdmaRails, GiveALoneRankSeveralOnItsOwnSocket) {
  EXPECT_THAT(chosen(offer(eight_rails(1), {1}), offer(eight_rails(2), {1})),
              ElementsAre("4-4", "5-5", "6-6", "7-7"));
  EXPECT_THAT(chosen(offer(eight_rails(1)), offer(eight_rails(2))), ElementsAre("0-0", "1-1", "2-2", "3-3"));
  const Host one_on_each_socket{ib_port(1, 0, 400, 0), ib_port(1, 1, 400, 1)};
  EXPECT_EQ(offer(one_on_each_socket).share, 2);
  EXPECT_EQ(offer(one_on_each_socket, {1}).share, 1);
}

TEST(RdmaRails, AreSharedOutAmongNumaNodesThatHaveNoPort) {
  const Host host{ib_port(1, 0, 200, 1), ib_port(1, 1, 200, 3), ib_port(1, 2, 200, 5), ib_port(1, 3, 200, 7)};
  for (int nic = 0; nic < 4; ++nic) EXPECT_EQ(offer(host, {2 * nic}).ports[0].device, host[nic].device);
}

TEST(RdmaRails, FallToTheNextPairAsPairsFail) {
  std::vector<PortPair> ranked =
      verbs::rank_pairs(offer(eight_rails(1), {1, 2, 4}), offer(eight_rails(2), {1, 2, 4}));
  ASSERT_THAT(ranked, SizeIs(64));
  for (const char* expected : {"6-6", "7-7", "4-4", "5-5", "2-2", "3-3", "0-0", "1-1", "6-7"}) {
    EXPECT_THAT(chosen(ranked, 1), ElementsAre(expected));
    ranked.erase(ranked.begin());
  }
  EXPECT_THAT(chosen(ranked, 0), IsEmpty());
  EXPECT_THAT(chosen({}, 4), IsEmpty());
}

TEST(RdmaRails, AreToldApartByPrefixOrManagerAndNotBySerialNumber) {
  const Host own{ib_port(1, 0), ib_port(1, 1)};
  Host similar_serial{ib_port(2, 0), ib_port(2, 1)};
  similar_serial[1].addresses[0] = entry(0, "fe80::1:0:1/64", infiniband);
  EXPECT_THAT(chosen(pairs_of(own, similar_serial)), ElementsAre("0-0", "1-1"));

  for (const bool by_prefix : {true, false}) {
    Host left = own;
    Host cabled_crosswise{ib_port(2, 0), ib_port(2, 1)};
    for (RdmaPort* port : {&left[1], &cabled_crosswise[0]}) {
      if (by_prefix) port->addresses[0].gid[7] = 1;
      if (!by_prefix) port->manager_lid = 9;
    }
    const std::vector<PortPair> ranked = pairs_of(left, cabled_crosswise);
    EXPECT_THAT(chosen(ranked), testing::UnorderedElementsAre("0-1", "1-0"));
    EXPECT_EQ(ranked.back().reach, Reach::last_resort);
  }
}

TEST(RdmaRails, JoinEachPortToItselfOnOneMachine) {
  const Host host = eight_rails(1);
  for (const RankPlace& place : {RankPlace{0, 0, 4}, RankPlace{1, 3, 4}}) {
    const std::vector<PortPair> ranked = verbs::rank_pairs(offer(host, {0, 0, 4}), offer(host, place));
    EXPECT_THAT(ranked, SizeIs(8));
    for (const PortPair& pair : ranked) {
      EXPECT_EQ(pair.own, pair.peer);
      EXPECT_EQ(pair.reach, Reach::routable);
    }
  }
  EXPECT_THAT(
      chosen(verbs::offer_ports(host, only("mlx5_0"), {}), verbs::offer_ports(host, only("mlx5_1"), {})),
      ElementsAre("0-1"));
}

TEST(RdmaFabrics, PutComputeBeforeStorageAndManagement) {
  EXPECT_THAT(devices_of(offer(several_fabrics(1))),
              ElementsAre("mlx5_2", "mlx5_3", "mlx5_4", "mlx5_1", "mlx5_0", "mlx5_6"));
  EXPECT_THAT(chosen(offer(several_fabrics(1)), offer(several_fabrics(2))), ElementsAre("2-2", "3-3"));

  std::vector<PortPair> ranked = pairs_of(several_fabrics(1), several_fabrics(2));
  const auto lose = [&](const char* device) {
    std::erase_if(ranked, [&](const PortPair& pair) {
      return pair.own.device == device || pair.peer.device == device;
    });
    return chosen(ranked, 2);
  };
  EXPECT_THAT(lose("mlx5_2"), ElementsAre("3-3", "4-4"));
  EXPECT_THAT(lose("mlx5_3"), ElementsAre("4-4"));
  EXPECT_THAT(lose("mlx5_4"), ElementsAre("1-1"));
  EXPECT_THAT(lose("mlx5_1"), ElementsAre("0-0"));
  EXPECT_THAT(lose("mlx5_0"), ElementsAre("6-6"));
}

TEST(RdmaFabrics, StripeOnlyOverPairsMoreThanHalfAsFast) {
  const auto host = [](int number, int first, int second) {
    return Host{ib_port(number, 0, first), ib_port(number, 1, second)};
  };
  EXPECT_THAT(chosen(pairs_of(host(1, 100, 56), host(2, 100, 56))), ElementsAre("0-0", "1-1"));
  EXPECT_THAT(chosen(pairs_of(host(1, 100, 50), host(2, 100, 50))), ElementsAre("0-0"));
  EXPECT_THAT(chosen(pairs_of(host(1, 100, 0), host(2, 100, 0))), ElementsAre("0-0"));
  EXPECT_THAT(chosen(pairs_of(host(1, 0, 0), host(2, 0, 0))), ElementsAre("0-0", "1-1"));
}

TEST(RdmaFabrics, TakeTheLowerSpeedAndMtuOfAPair) {
  Host peer{ib_port(2, 0, 200)};
  peer[0].mtu = 2048;
  const PortPair pair = pairs_of({ib_port(1, 0)}, peer).at(0);
  EXPECT_EQ(pair.megabits, 200'000);
  EXPECT_EQ(pair.mtu, 2048);
}

TEST(RdmaFabrics, LeavePortsThatManageAnNvSwitchForLast) {
  // Every host runs a subnet manager of its own for these ports, and so hands out the same LIDs.
  const auto host = [](int number, int roce_gigabits) {
    Host ports{ib_port(number, 0, 100), ib_port(number, 1, 100),
               roce_port(number, 2, roce_gigabits, {fmt::format("192.0.2.{}/24", number)})};
    ports[0].lid = 1;
    ports[1].lid = 2;
    return ports;
  };
  for (const int gigabits : {25, 100, 400}) {
    std::vector<PortPair> ranked = pairs_of(host(1, gigabits), host(2, gigabits));
    EXPECT_THAT(chosen(ranked), ElementsAre("2-2"));
    ranked.erase(ranked.begin());
    EXPECT_THAT(ranked,
                testing::AllOf(SizeIs(4), Each(testing::Field(&PortPair::reach, Reach::last_resort))));
  }
}

TEST(RdmaFabrics, TrustRailsWhoseLidsClashOnlyWithAnotherRail) {
  Host peer{ib_port(2, 0), ib_port(2, 1)};
  peer[1].lid = ib_port(1, 0).lid;
  const std::vector<PortPair> ranked = pairs_of({ib_port(1, 0), ib_port(1, 1)}, peer);
  EXPECT_THAT(chosen(ranked), ElementsAre("0-0", "1-1"));
  EXPECT_EQ(label(ranked.back()), "0-1");
  EXPECT_EQ(ranked.back().reach, Reach::last_resort);
}

TEST(RdmaFabrics, PreferFastRoutedPortsToASlowCommonSubnet) {
  const auto host = [](int number) {
    return Host{roce_port(number, 0, 25, {fmt::format("192.0.2.{}/24", number)}),
                roce_port(number, 1, 400, {fmt::format("198.51.100.{}/31", 2 * number)}),
                roce_port(number, 2, 400, {fmt::format("203.0.113.{}/31", 2 * number)})};
  };
  const std::vector<PortPair> ranked = pairs_of(host(1), host(2));
  EXPECT_THAT(chosen(ranked), ElementsAre("1-1", "2-2"));
  EXPECT_EQ(verbs::describe(ranked[0].peer), "mlx5_1:1, GID 3 (RoCE v2, 198.51.100.4)");
}

TEST(RdmaFabrics, PreferACommonSubnetToACommonName) {
  const Host own{roce_port(1, 0, 100, {"192.0.2.1/24"}), roce_port(1, 1, 100, {"198.51.100.1/24"})};
  const Host peer{roce_port(2, 0, 100, {"198.51.100.2/24"}), roce_port(2, 1, 100, {"192.0.2.2/24"})};
  EXPECT_THAT(chosen(pairs_of(own, peer)), ElementsAre("0-1", "1-0"));
}

// The index of the partition key at each end, or -1 for both if the ports have no partition to talk in.
std::pair<int, int> partition_indices(std::vector<std::uint16_t> own, std::vector<std::uint16_t> peer,
                                      const VerbsSettings& settings = {}) {
  Host left{ib_port(1, 0)};
  Host right{ib_port(2, 0)};
  left[0].partitions = std::move(own);
  right[0].partitions = std::move(peer);
  const std::vector<PortPair> ranked =
      verbs::rank_pairs(verbs::offer_ports(left, settings, {}), offer(right));
  return ranked.empty() ? std::pair(-1, -1)
                        : std::pair(ranked[0].own.partition_index, ranked[0].peer.partition_index);
}

TEST(RdmaPartitions, NeedACommonKeyWithAFullMember) {
  EXPECT_THAT(partition_indices({0xffff}, {0xffff}), Pair(0, 0));
  EXPECT_THAT(partition_indices({0x7fff, 0x8005}, {0x7fff, 0, 0x8009, 0x8005}), Pair(1, 3));
  EXPECT_THAT(partition_indices({0x7fff, 0x0005}, {0x7fff, 0x8005}), Pair(1, 1));
  EXPECT_THAT(partition_indices({0x7fff, 0x8005}, {0xffff, 0x8005}), Pair(1, 1));
  EXPECT_THAT(partition_indices({0x7fff, 0x8005}, {0x7fff, 0x8009}), Pair(-1, -1));
  EXPECT_THAT(partition_indices({0x8000, 0x8005}, {0x8000, 0x8009}), Pair(-1, -1));
}

TEST(RdmaPartitions, FollowTheSettingHoweverItIsWritten) {
  for (const char* text : {"0x801a", "0X1A", " 26 ", "32794"}) {
    const VerbsSettings settings = settings_from({{"TROUPE_VERBS_PKEY", text}});
    EXPECT_THAT(partition_indices({0xffff, 0x8005, 0x801a}, {0xffff, 0x801a}, settings), Pair(2, 1)) << text;
    EXPECT_TRUE(fails([&] { verbs::require_usable_port(Host{ib_port(1, 0)}, settings); },
                      ErrorCode::invalid_argument,
                      "TROUPE_VERBS_PKEY=0x001a; the host has 0xffff on mlx5_0:1"));
  }
  for (const char* text : {"0", "0x8000", "0x10001", "-1", "0x", "1a", "default"}) {
    EXPECT_TRUE(fails([&] { settings_from({{"TROUPE_VERBS_PKEY", text}}); }, ErrorCode::invalid_argument,
                      "TROUPE_VERBS_PKEY"))
        << text;
  }
}

TEST(RdmaGids, PreferIpv4ThenGlobalIpv6ThenLinkLocalThenRoceV1) {
  Host own{roce_port(1, 0, 100, {"2001:db8::1/64", "192.0.2.1/24"})};
  const Host peer{roce_port(2, 0, 100, {"2001:db8::2/64", "192.0.2.2/24"})};
  for (const int expected : {5, 3, 1, 4, 2, 0}) {
    const std::vector<PortPair> ranked = pairs_of(own, peer);
    ASSERT_THAT(ranked, SizeIs(1));
    EXPECT_EQ(ranked[0].own.gid_index, expected);
    EXPECT_EQ(ranked[0].peer.gid_index, expected);
    std::erase_if(own[0].addresses, [&](const RdmaAddress& each) { return each.index == expected; });
  }
  EXPECT_TRUE(fails([&] { verbs::require_usable_port(own, {}); }, ErrorCode::peer_lost, "has an address"));
}

TEST(RdmaGids, PassOverASelfAssignedIpv4Address) {
  const Host own{roce_port(1, 0, 100, {"169.254.0.1/16", "2001:db8:1::1/64"})};
  const Host peer{roce_port(2, 0, 100, {"169.254.0.2/16", "2001:db8:2::2/64"})};
  EXPECT_EQ(pairs_of(own, peer).at(0).own.gid_index, 5);
}

TEST(RdmaGids, MatchTheSubnetAcrossHolesWithADifferentIndexAtEachEnd) {
  const Host own{{.device = "mlx5_0", .addresses = {entry(7, "192.0.2.1/24"), entry(19, "198.51.100.1/24")}}};
  const auto facing = [&](const RdmaAddress& address) {
    return pairs_of(own, {{.device = "mlx5_0", .addresses = {address}}});
  };
  EXPECT_EQ(facing(entry(4, "198.51.100.2/24")).at(0).own.gid_index, 19);
  EXPECT_EQ(facing(entry(4, "198.51.100.2/24")).at(0).peer.gid_index, 4);
  EXPECT_EQ(facing(entry(4, "203.0.113.2")).at(0).own.gid_index, 7);
  EXPECT_THAT(facing(entry(4, "2001:db8::2/64")), IsEmpty());
  EXPECT_THAT(facing(entry(4, "192.0.2.2/24", roce_v1)), IsEmpty());
  EXPECT_THAT(facing(entry(0, "fe80::2/64", infiniband)), IsEmpty());
}

TEST(RdmaGids, AreNeededInPacketsExceptWithinAnInfinibandSubnet) {
  const PortPair pair = pairs_of({ib_port(1, 0)}, {ib_port(2, 0)}).at(0);
  EXPECT_EQ(pair.peer.lid, 200);
  EXPECT_FALSE(verbs::needs_global_route(pair.own, pair.peer));
  RdmaEndpoint other = pair.peer;
  other.needs_gid = true;
  EXPECT_TRUE(verbs::needs_global_route(pair.own, other));
  EXPECT_TRUE(verbs::needs_global_route(other, pair.own));
  other = pair.peer;
  other.gid[7] = 1;
  EXPECT_TRUE(verbs::needs_global_route(pair.own, other));
  other.kind = roce_v2;
  EXPECT_TRUE(verbs::needs_global_route(other, other));
}

TEST(RdmaSettings, NameDevicesAndPortsInAList) {
  Host host{ib_port(1, 1), ib_port(1, 10), ib_port(1, 2), ib_port(1, 2)};
  host[3].number = 2;
  const auto allowed = [&](const char* text) {
    verbs::require_usable_port(host, only(text));
    Names names;
    for (const RdmaPort& port : verbs::offer_ports(host, only(text), {}).ports)
      names.push_back(verbs::port_name(port));
    return names;
  };
  EXPECT_THAT(allowed("mlx5_1"), ElementsAre("mlx5_1:1"));
  EXPECT_THAT(allowed("mlx5_2"), ElementsAre("mlx5_2:1", "mlx5_2:2"));
  EXPECT_THAT(allowed("mlx5_10 , absent0,mlx5_2:2"), ElementsAre("mlx5_2:2", "mlx5_10:1"));
  for (const char* text : {",", "mlx5_1,", ":1", "mlx5_1:0", "mlx5_1:", "mlx5_1,mlx5_2:x"})
    EXPECT_TRUE(fails([&] { only(text); }, ErrorCode::invalid_argument, "TROUPE_VERBS_DEVICE")) << text;
}

TEST(RdmaSettings, AreNamedWhenTheyFitNothing) {
  const Host host{{.device = "rxe0", .addresses = {entry(2, "fe80::2")}},
                  {.device = "rxe1", .active = false}};
  const auto refuses = [&](const VerbsSettings& settings, const char* words) {
    EXPECT_THAT(verbs::offer_ports(host, settings, {}).ports, IsEmpty());
    return fails([&] { verbs::require_usable_port(host, settings); }, ErrorCode::invalid_argument, words);
  };
  EXPECT_TRUE(refuses(only("mlx5_7"),
                      "TROUPE_VERBS_DEVICE names mlx5_7, which is no active RDMA port; the host has rxe0:1"));
  EXPECT_TRUE(refuses(only("rxe0:2,rxe1"), "names rxe0:2,rxe1, none of which is an active RDMA port"));
  EXPECT_TRUE(refuses(only("rxe1"), "rxe1:1 (down)"));
  EXPECT_TRUE(refuses({.gid_index = 1}, "GID_INDEX=1; the host has rxe0:1, GID 2 (RoCE v2, fe80::2)"));
}

TEST(RdmaSettings, PinTheGidAtOneEndOnly) {
  const PortOffer pinned =
      verbs::offer_ports(Host{roce_port(1, 0, 100, {"192.0.2.1/24"})}, {.gid_index = 2}, {});
  const PortPair pair =
      verbs::rank_pairs(pinned, offer({roce_port(2, 0, 100, {"2001:db8::2", "192.0.2.2/24"})})).at(0);
  EXPECT_EQ(verbs::describe(pair.own), "mlx5_0:1, GID 2 (RoCE v1, 192.0.2.1)");
  EXPECT_EQ(verbs::describe(pair.peer), "mlx5_0:1, GID 4 (RoCE v1, 192.0.2.2)");
}

TEST(RdmaOffers, AreMissingWithoutAnActivePort) {
  const Host down{{.device = "mlx5_0", .active = false}};
  EXPECT_TRUE(
      fails([] { verbs::require_usable_port({}, {}); }, ErrorCode::peer_lost, "the host has no RDMA device"));
  EXPECT_TRUE(fails([&] { verbs::require_usable_port(down, {}); }, ErrorCode::peer_lost, "mlx5_0:1 (down)"));
  EXPECT_THAT(pairs_of(down, eight_rails(2)), IsEmpty());
}

TEST(RdmaOffers, KeepOnlyTheBestOfHundredsOfPortsAndAddresses) {
  Host host;
  for (int nic = 0; nic < 200; ++nic) host.push_back(ib_port(1, nic, 100));
  Names ips;
  for (int container = 2; container < 100; ++container)
    ips.push_back(fmt::format("198.51.100.{}", container));
  ips.emplace_back("192.0.2.1/24");
  host.push_back(roce_port(1, 200, 400, ips));
  const PortOffer offered = offer(host);
  ASSERT_THAT(offered.ports, SizeIs(verbs::max_offered_ports));
  ASSERT_THAT(offered.ports[0].addresses, SizeIs(verbs::max_offered_addresses));
  EXPECT_EQ(verbs::describe(offered.ports[0].addresses[0].gid), "192.0.2.1");
}

TEST(RdmaOffers, MayHoldAnythingWhenTheyComeFromAPeer) {
  RdmaPort odd = ib_port(2, 0);
  odd.device = "\x1b[2J";
  odd.number = odd.megabits = odd.mtu = odd.numa_node = odd.addresses[0].prefix = INT_MIN;
  odd.addresses.resize(1000, {INT_MAX, {}, static_cast<GidKind>(200), INT_MAX});
  odd.partitions.resize(1000);
  PortOffer peer{.ports = Host(100, odd), .share = INT_MIN, .numa_node = INT_MAX};
  peer.ports[0].addresses.clear();
  peer.ports[1].partitions.clear();
  const std::vector<PortPair> ranked = verbs::rank_pairs(offer({ib_port(1, 0)}), peer);
  ASSERT_THAT(ranked, SizeIs(verbs::max_offered_ports - 2));
  EXPECT_EQ(ranked[0].megabits, 0);
  EXPECT_EQ(ranked[0].mtu, 256);
  EXPECT_THAT(verbs::describe(ranked[0].peer), testing::Not(testing::HasSubstr("\x1b")));
  EXPECT_THAT(verbs::choose_pairs(ranked, INT_MAX), SizeIs(1));
  EXPECT_THAT(verbs::choose_pairs(ranked, peer.share), IsEmpty());
}

// Draws from few values, so that ties and clashes are common.
PortOffer random_offer(int host, std::mt19937& for_ports, std::mt19937& for_rank) {
  const auto draw = [](std::mt19937& random, int count) { return static_cast<int>(random() % count); };
  const auto below = [&](int count) { return draw(for_ports, count); };
  Host ports;
  for (int nic = below(2), end = 2 + below(5); nic < end; ++nic) {
    const auto ip = [&] { return fmt::format("10.{}.{}.{}/16", below(2), nic, host); };
    RdmaPort port = ib_port(host, nic, 100 * below(3), below(3) - 1);
    if (below(2) == 0) {
      port = roce_port(host, nic, 100 * below(3), {ip(), ip()}, port.numa_node);
      port.addresses.resize(1 + below(6));
    } else {
      port.lid = static_cast<std::uint16_t>(1 + below(8));
      port.manager_lid = below(8) == 0 ? 2 : 1;
      constexpr std::array<std::uint16_t, 5> keys{0xffff, 0x7fff, 0x8001, 0x0001, 0x8002};
      port.partitions = {keys[below(5)], keys[below(5)], keys[below(5)]};
    }
    ports.push_back(port);
  }
  VerbsSettings settings;
  if (draw(for_rank, 8) == 0) settings.gid_index = draw(for_rank, 4);
  if (draw(for_rank, 8) == 0) settings.partition = 1;
  if (draw(for_rank, 8) == 0) settings.devices = {{"mlx5_1"}, {"mlx5_2"}};
  return verbs::offer_ports(ports, settings, {draw(for_rank, 3) - 1, draw(for_rank, 3), 3});
}

TEST(RdmaOffers, GiveBothEndsTheSamePairsInTheSameOrder) {
  std::size_t compared = 0;
  for (unsigned seed = 0; seed < 4000; ++seed) {
    const bool one_machine = seed % 2 == 0;
    std::mt19937 left_ports(seed);
    std::mt19937 right_ports(one_machine ? seed : ~seed);
    std::mt19937 ranks(seed + 1'000'000);
    const PortOffer left = random_offer(1, left_ports, ranks);
    const PortOffer right = random_offer(one_machine ? 1 : 2, right_ports, ranks);
    const std::vector<PortPair> here = verbs::rank_pairs(left, right);
    const std::vector<PortPair> there = verbs::rank_pairs(right, left);
    ASSERT_EQ(here.size(), there.size()) << "seed " << seed;
    for (std::size_t index = 0; index < here.size(); ++index, ++compared) {
      ASSERT_EQ(here[index].own, there[index].peer) << "seed " << seed;
      ASSERT_EQ(here[index].peer, there[index].own) << "seed " << seed;
    }
    ASSERT_EQ(verbs::choose_pairs(here, 4), verbs::choose_pairs(there, 4)) << "seed " << seed;
  }
  EXPECT_GT(compared, 5000);
}

Names explained(const Host& host, int numa_node = -1, const VerbsSettings& settings = {}) {
  Names lines;
  for (const verbs::PortUse& use : verbs::explain_ports(host, settings, numa_node))
    lines.push_back((use.chosen ? "yes: " : "no: ") + use.reason);
  return lines;
}

TEST(RdmaReport, SaysWhyEachPortIsOrIsNotChosen) {
  EXPECT_THAT(explained(several_fabrics(1), 1),
              ElementsAre("no: it is slower than mlx5_3:1", "no: it is slower than mlx5_3:1",
                          "no: this process runs on NUMA node 1, which is nearer to mlx5_3:1",
                          "yes: it is the best port", "no: mlx5_3:1 is as fast, and is InfiniBand",
                          "no: it is not active", "no: it has only a link-local address"));
  const Names rails = explained(eight_rails(1));
  EXPECT_EQ(rails[3], "yes: it is one of 8 equal ports, over which the host's ranks are spread");
  EXPECT_EQ(rails[4], "no: one rank uses at most 4 ports, and other ranks of the host take this one");
  EXPECT_THAT(explained({}), IsEmpty());
}

TEST(RdmaReport, NamesTheSettingThatLeavesAPortOut) {
  const Host host{ib_port(1, 0), roce_port(1, 1, 25, {"192.0.2.1/24"})};
  const char* const last = "yes: it is the only usable port";
  EXPECT_THAT(explained(host, -1, only("mlx5_1")),
              ElementsAre("no: TROUPE_VERBS_DEVICE leaves it out", last));
  EXPECT_THAT(explained(host, -1, {.gid_index = 3}),
              ElementsAre("no: it has no GID at TROUPE_VERBS_GID_INDEX=3", last));
  EXPECT_THAT(explained(host, -1, {.partition = 5}),
              Each("no: it is not in the partition TROUPE_VERBS_PKEY=0x0005"));
  EXPECT_EQ(verbs::explain_ports(host, {}, -1)[1].address->index, 3);
}

TEST(RdmaSpeed, IsTheWidthTimesTheSpeedOfALane) {
  EXPECT_EQ(verbs::port_megabits(1, 1), 2'500);      // 1X SDR
  EXPECT_EQ(verbs::port_megabits(2, 16), 56'000);    // 4X FDR
  EXPECT_EQ(verbs::port_megabits(16, 64), 100'000);  // 2X HDR
  EXPECT_EQ(verbs::port_megabits(2, 128), 400'000);  // 4X NDR
  EXPECT_EQ(verbs::port_megabits(2, 256), 800'000);  // 4X XDR
  EXPECT_EQ(verbs::port_megabits(2, 0), 0);
  EXPECT_EQ(verbs::port_megabits(32, 1), 0);
}

}  // namespace
}  // namespace troupe::test
