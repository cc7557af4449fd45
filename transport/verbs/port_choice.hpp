// Decides which RDMA ports two processes use between them. These are pure functions of tables of ports, so
// they are tested without a device.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "messages/rdma.hpp"
#include "transport/verbs/gid.hpp"
#include "transport/verbs/verbs_settings.hpp"

namespace troupe::verbs {

/// The most queue pairs that two processes use at once.
inline constexpr int max_queue_pairs = 4;

/// The most ports in an offer, and the most addresses and partition keys of each. A host with many containers
/// can have hundreds. What a peer offers beyond these limits is ignored.
inline constexpr std::size_t max_offered_ports = 32;
inline constexpr std::size_t max_offered_addresses = 16;
inline constexpr std::size_t max_partitions = 128;

/// Where a process runs, by which the ranks of a host are spread over its ports.
struct RankPlace {
  /// -1 if the process is not bound to one NUMA node.
  int numa_node = -1;
  /// The process's position among the `count` ranks of its host that have the same `numa_node`.
  int index = 0;
  int count = 1;
};

/// A port of this process and one of its peer, which a queue pair may be able to join.
struct PortPair {
  RdmaEndpoint own;
  RdmaEndpoint peer;
  /// The lower of the two ports' figures. The speed is 0 if either port reports none.
  int megabits = 0;
  int mtu = 0;
  Reach reach = Reach::routable;
};

/// Throws unless the settings allow an active port that has an address, and names any setting that is at
/// fault. The code is `peer_lost` for a host that simply has no such port, since Troupe then falls back to
/// the next transport without a warning.
void require_usable_port(std::span<const RdmaPort> ports, const VerbsSettings& settings);

/// The active ports and the addresses that the settings allow, best first. It may have none.
PortOffer offer_ports(std::span<const RdmaPort> ports, const VerbsSettings& settings, const RankPlace& place);

/// Whether a rank that is alone on its host would start with a port, and why.
struct PortUse {
  bool chosen = false;
  std::string reason;
  /// The address that the port would offer first. Empty if the settings allow none.
  std::optional<RdmaAddress> address{};
};

/// Explains `offer_ports`, with one entry for each of `ports`. The rank runs on `numa_node`, which may be -1.
std::vector<PortUse> explain_ports(std::span<const RdmaPort> ports, const VerbsSettings& settings,
                                   int numa_node);

/// Whether the offer has the endpoint's port, with the same address.
bool is_on_offer(const RdmaEndpoint& endpoint, const PortOffer& offer);

/// The pairs that are worth a trial, best first. Swapping the two offers gives the same pairs in the same
/// order.
std::vector<PortPair> rank_pairs(const PortOffer& own, const PortOffer& peer);

/// Picks the pairs to use together from `ranked`, which is the result of `rank_pairs` without those that are
/// known not to work. Returns at most `limit` of their indices, in rising order.
std::vector<std::size_t> choose_pairs(std::span<const PortPair> ranked, int limit);

/// Whether the two are on the same port of the same device, whatever their addresses.
bool is_on_same_port(const RdmaEndpoint& left, const RdmaEndpoint& right);

/// Whether the two pairs use the same port at either end.
bool have_common_port(const PortPair& one, const PortPair& other);

/// Whether packets between the two need a global routing header. They do not within one InfiniBand subnet.
bool needs_global_route(const RdmaEndpoint& own, const RdmaEndpoint& peer);

/// Whether the port is known to be attached to another NUMA node than `numa_node`, which may be -1.
bool is_far(const RdmaPort& port, int numa_node);

RdmaEndpoint endpoint_of(const RdmaPort& port, const RdmaAddress& address, int partition_index = 0);

/// Such as "mlx5_0:1".
std::string port_name(const RdmaPort& port);
std::string port_name(const RdmaEndpoint& endpoint);
/// For logs and errors, such as "mlx5_0:1, GID 3 (RoCE v2, 192.0.2.1)".
std::string describe(const RdmaEndpoint& endpoint);

}  // namespace troupe::verbs
