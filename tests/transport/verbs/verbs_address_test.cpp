// The choice of RDMA device, port and GID, on tables like those of real hosts.
#include <arpa/inet.h>

#include "tests/support/errors.hpp"
#include "transport/verbs/address.hpp"

namespace troupe::test {
namespace {

using enum GidKind;
using verbs::DevicePort;
using Ports = std::vector<DevicePort>;

Gid gid(const std::string& text) {
  Gid made{};
  const bool ipv4 = text.find(':') == std::string::npos;
  EXPECT_EQ(inet_pton(AF_INET6, ((ipv4 ? "::ffff:" : "") + text).c_str(), made.data()), 1) << text;
  return made;
}

DevicePort ethernet(std::vector<verbs::GidEntry> gids, const std::string& device = "mlx5_0") {
  return {.device = device, .gids = std::move(gids)};
}

// Each address appears twice, once for each RoCE version, as on a Mellanox port.
DevicePort mixed_table() {
  return ethernet({{0, gid("fe80::1"), roce_v1},
                   {1, gid("fe80::1"), roce_v2},
                   {2, gid("2001:db8::1"), roce_v1},
                   {3, gid("2001:db8::1"), roce_v2},
                   {4, gid("192.0.2.1"), roce_v1},
                   {5, gid("192.0.2.1"), roce_v2}});
}

int index_in(const Ports& ports, const std::optional<Gid>& own_ip = {}, const QueuePairInfo* peer = nullptr) {
  return verbs::choose_local_port(ports, {}, own_ip, peer).entry.index;
}

TEST(RdmaAddress, PrefersIpv4ThenGlobalIpv6ThenLinkLocalThenRoceV1) {
  Ports ports{mixed_table()};
  for (const int expected : {5, 3, 1, 4, 2, 0}) {
    EXPECT_EQ(index_in(ports), expected);
    std::erase_if(ports[0].gids, [&](const verbs::GidEntry& entry) { return entry.index == expected; });
  }
  EXPECT_TRUE(fails([&] { index_in(ports); }, verbs::no_device, "has an address"));
}

TEST(RdmaAddress, PassesOverASelfAssignedIpv4Address) {
  EXPECT_EQ(index_in({ethernet({{0, gid("169.254.0.7")}, {1, gid("2001:db8::1")}})}), 1);
}

TEST(RdmaAddress, FollowsTheSocketAcrossHolesToADifferentIndexOnEachRank) {
  const Ports ports{ethernet({{1, gid("fe80::1")}, {7, gid("192.0.2.7")}, {19, gid("192.0.2.19")}}),
                    ethernet({{4, gid("2001:db8::4")}}, "mlx5_1")};
  EXPECT_EQ(index_in(ports, gid("192.0.2.7")), 7);
  EXPECT_EQ(index_in(ports, gid("192.0.2.19")), 19);
  EXPECT_EQ(verbs::choose_local_port(ports, {}, gid("2001:db8::4")).port.device, "mlx5_1");
  EXPECT_EQ(index_in(ports, gid("127.0.0.1")), 7);
}

TEST(RdmaAddress, MatchesThePeersVersionFamilyScopeAndSubnet) {
  const Ports ports{mixed_table(), ethernet({{9, gid("198.51.100.1")}}, "mlx5_1")};
  const auto facing = [&](const char* address, GidKind kind) {
    const QueuePairInfo peer{.geometry = {}, .gid = gid(address), .kind = kind};
    return index_in(ports, {}, &peer);
  };
  EXPECT_EQ(facing("192.0.2.2", roce_v2), 5);
  EXPECT_EQ(facing("198.51.100.2", roce_v2), 9);
  EXPECT_EQ(facing("2001:db8::2", roce_v2), 3);
  EXPECT_EQ(facing("fe80::2", roce_v2), 1);
  EXPECT_EQ(facing("192.0.2.2", roce_v1), 4);
  EXPECT_TRUE(fails([&] { facing("fe80::2", infiniband); }, ErrorCode::system, "other end's InfiniBand"));
}

TEST(RdmaAddress, PrefersInfinibandAndAddressesItByLidWithinASubnet) {
  const Ports ports{mixed_table(), {.device = "ib0", .gids = {{0, gid("fe80::a"), infiniband}}, .lid = 12}};
  verbs::PortAndGid source = verbs::choose_local_port(ports, {}, gid("192.0.2.1"));
  EXPECT_EQ(source.port.lid, 12);
  QueuePairInfo peer{.geometry = {}, .gid = gid("fe80::b"), .lid = 13};
  EXPECT_FALSE(verbs::needs_routing_header(source, peer));
  EXPECT_TRUE(verbs::needs_routing_header(source, {.geometry = {}, .gid = gid("fec0::b")}));
  EXPECT_TRUE(verbs::needs_routing_header(source, {.geometry = {}, .gid = peer.gid, .needs_gid = true}));
  source.port.needs_gid = true;
  EXPECT_TRUE(verbs::needs_routing_header(source, peer));
  EXPECT_TRUE(verbs::needs_routing_header({ports[0], ports[0].gids[1]}, peer));
}

TEST(RdmaAddress, ObeysSettingsAndNamesThoseThatFitNothing) {
  Ports ports{mixed_table(), ethernet({{2, gid("fe80::2")}}, "mlx5_1"), mixed_table()};
  ports[2].number = 2;
  const auto with = [&](const verbs::VerbsSettings& settings) {
    return verbs::describe(verbs::choose_local_port(ports, settings, {}));
  };
  EXPECT_EQ(with({{{"mlx5_1"}}}), "mlx5_1:1, GID 2 (RoCE v2, fe80::2)");
  EXPECT_EQ(with({{{"mlx5_0", 2}}, 4}), "mlx5_0:2, GID 4 (RoCE v1, 192.0.2.1)");
  ports[2].active = false;
  constexpr ErrorCode refused = ErrorCode::invalid_argument;
  EXPECT_TRUE(fails([&] { with({{{"mlx5_9"}}}); }, refused, "TROUPE_VERBS_DEVICE names mlx5_9"));
  EXPECT_TRUE(fails([&] { with({{{"mlx5_0", 2}}}); }, refused, "mlx5_0:2 (down)"));
  EXPECT_TRUE(fails([&] { with({{{"mlx5_1"}}, 1}); }, refused, "GID_INDEX=1; the host has mlx5_1:1, GID 2"));
}

TEST(RdmaAddress, IsMissingWithoutAnActivePort) {
  EXPECT_TRUE(fails([] { index_in({}); }, verbs::no_device, "no RDMA device"));
  DevicePort down = mixed_table();
  down.active = false;
  EXPECT_TRUE(fails([&] { index_in({down}); }, verbs::no_device, "mlx5_0:1 (down)"));
}

}  // namespace
}  // namespace troupe::test
