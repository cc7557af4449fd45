// The half of port_choice.hpp that looks at two offers: which of their ports to join.
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <optional>
#include <tuple>

#include "platform/text/printable.hpp"
#include "transport/verbs/port_choice.hpp"

namespace troupe::verbs {
namespace {

// A peer's offer may be of any size, and the work grows with the product of the two.
template <class T>
std::span<const T> at_most(std::size_t limit, const std::vector<T>& items) {
  return std::span(items).first(std::min(items.size(), limit));
}

std::span<const RdmaPort> ports_of(const PortOffer& offer) { return at_most(max_offered_ports, offer.ports); }

std::span<const RdmaAddress> addresses_of(const RdmaPort& port) {
  return at_most(max_offered_addresses, port.addresses);
}

// Hosts of one cluster are cabled alike, so ports with the same name are on the same rail: the same switches.
bool is_same_rail(const RdmaPort& left, const RdmaPort& right) {
  return left.device == right.device && left.number == right.number;
}

bool is_same_port(const RdmaPort& left, const RdmaPort& right) {
  return is_same_rail(left, right) && left.lid == right.lid &&
         std::ranges::equal(addresses_of(left), addresses_of(right), {}, &RdmaAddress::gid,
                            &RdmaAddress::gid);
}

// One InfiniBand subnet never gives a LID to two ports.
bool have_clashing_lids(const RdmaPort& left, const RdmaPort& right) {
  return left.lid != 0 && left.lid == right.lid && !is_same_port(left, right);
}

bool is_same_subnet(const RdmaAddress& left, const RdmaAddress& right) {
  const int common = common_bits(left.gid, right.gid);
  if (left.kind == GidKind::infiniband) return common >= infiniband_prefix;
  // One end's netmask is enough. A process in a container may use a port whose interface it cannot see.
  const int prefix = std::max(left.prefix, right.prefix);
  return left.gid == right.gid || (prefix > 0 && common >= prefix);
}

// A port in an offer, with what the other offer shows about it.
struct OfferedPort {
  const RdmaPort* port = nullptr;
  std::size_t position = 0;
  // 0 for the ports that are the process's share, 1 for as many more, and so on.
  std::size_t group = 0;
  bool is_far = false;
  // The other process offers this very port, so the two run on one machine.
  bool is_shared = false;
  // The other host's port of this name has the same LID, so each is on a fabric inside its own host, as the
  // ports that manage an NVSwitch are.
  bool is_internal = false;
};

std::vector<OfferedPort> compare_offer(const PortOffer& offer, const PortOffer& other) {
  std::vector<OfferedPort> compared;
  for (const RdmaPort& port : ports_of(offer)) {
    OfferedPort entry{&port, compared.size(), compared.size() / std::max(offer.share, 1),
                      is_far(port, offer.numa_node)};
    for (const RdmaPort& theirs : ports_of(other)) {
      entry.is_shared |= is_same_port(port, theirs);
      entry.is_internal |= is_same_rail(port, theirs) && have_clashing_lids(port, theirs);
    }
    compared.push_back(entry);
  }
  return compared;
}

using IndexPair = std::pair<std::size_t, std::size_t>;

// The positions of the two items to which `grade` gives the lowest value. It gives none to items that do not
// fit together. Earlier items win a tie.
template <class T>
std::optional<IndexPair> best_match(std::span<const T> left, std::span<const T> right, const auto& grade) {
  std::optional<IndexPair> best;
  std::pair<decltype(grade(left[0], right[0])), std::size_t> lowest;
  for (std::size_t i = 0; i < left.size(); ++i) {
    for (std::size_t j = 0; j < right.size(); ++j) {
      const std::pair graded(grade(left[i], right[j]), i + j);
      if (!graded.first || (best && graded >= lowest)) continue;
      lowest = graded;
      best = {i, j};
    }
  }
  return best;
}

std::optional<std::tuple<Reach, bool, bool>> grade_addresses(const RdmaAddress& left,
                                                             const RdmaAddress& right) {
  if (left.kind != right.kind || is_ipv4(left.gid) != is_ipv4(right.gid)) return std::nullopt;
  return std::tuple(std::max(reach_of(left), reach_of(right)), !is_same_subnet(left, right),
                    !is_ipv4(left.gid));
}

// Counts the limited members. Two of those cannot talk to each other.
std::optional<int> grade_partitions(std::uint16_t left, std::uint16_t right) {
  const int partition = left & partition_bits;
  const int limited = int{left == partition} + int{right == partition};
  if (partition == 0 || partition != (right & partition_bits) || limited == 2) return std::nullopt;
  return limited;
}

struct GradedPair {
  PortPair pair;
  // The lower is the better. `grade_pair` says what the fields are.
  std::tuple<Reach, int, bool, bool, int, std::size_t, std::size_t, std::size_t> grade;
};

std::optional<GradedPair> grade_pair(const OfferedPort& first, const OfferedPort& second) {
  const RdmaPort& left = *first.port;
  const RdmaPort& right = *second.port;
  // A port always reaches itself. Besides, two equal offers could not agree which end takes which port.
  if (first.is_shared && second.is_shared && !is_same_port(left, right)) return std::nullopt;
  const auto addresses = best_match(addresses_of(left), addresses_of(right), grade_addresses);
  if (!addresses) return std::nullopt;
  const auto partitions = best_match(at_most(max_partitions, left.partitions),
                                     at_most(max_partitions, right.partitions), grade_partitions);
  if (!partitions) return std::nullopt;

  const RdmaAddress& from = left.addresses[addresses->first];
  const RdmaAddress& to = right.addresses[addresses->second];
  const bool same_subnet = is_same_subnet(from, to);
  const bool seem_apart = from.kind == GidKind::infiniband &&
                          (!same_subnet || left.manager_lid != right.manager_lid ||
                           have_clashing_lids(left, right) || first.is_internal || second.is_internal);
  const auto mtu = static_cast<unsigned>(std::clamp(std::min(left.mtu, right.mtu), 256, 4096));
  const PortPair pair{.own = endpoint_of(left, from, static_cast<int>(partitions->first)),
                      .peer = endpoint_of(right, to, static_cast<int>(partitions->second)),
                      .megabits = std::max(std::min(left.megabits, right.megabits), 0),
                      .mtu = static_cast<int>(std::bit_floor(mtu)),
                      .reach = seem_apart ? Reach::last_resort : std::max(reach_of(from), reach_of(to))};
  // Speed comes before the subnet, because large clusters give each fast port a routed subnet of its own,
  // while their slow management ports share one. The rail comes before the NUMA node, because separate rails
  // often have the same prefix, and a far port is only slower where a wrong rail does not work at all.
  return GradedPair{pair,
                    {pair.reach, -pair.megabits, !same_subnet, !is_same_rail(left, right),
                     int{first.is_far} + int{second.is_far}, first.group + second.group,
                     first.position + second.position, first.position}};
}

// Orders two offers in a way on which both ends agree. The lowest GID comes first, as it is the same for all
// ranks of a host. One host's preferences then settle every tie, which keeps the load on its ports even.
auto offer_identity(const PortOffer& offer) {
  std::optional<Gid> lowest;
  std::vector<std::tuple<Gid, int, std::string_view, int, std::uint16_t>> addresses;
  std::vector<std::vector<std::uint16_t>> partitions;
  for (const RdmaPort& port : ports_of(offer)) {
    for (const RdmaAddress& address : addresses_of(port)) {
      lowest = std::min(lowest.value_or(address.gid), address.gid);
      addresses.emplace_back(address.gid, address.index, port.device, port.number, port.lid);
    }
    partitions.push_back(port.partitions);
  }
  return std::tuple(lowest, std::move(addresses), std::move(partitions), offer.numa_node);
}

}  // namespace

std::vector<PortPair> rank_pairs(const PortOffer& own, const PortOffer& peer) {
  const bool peer_leads = offer_identity(peer) < offer_identity(own);
  const PortOffer& leader = peer_leads ? peer : own;
  const PortOffer& follower = peer_leads ? own : peer;
  const std::vector<OfferedPort> seconds = compare_offer(follower, leader);
  std::vector<GradedPair> graded;
  for (const OfferedPort& first : compare_offer(leader, follower)) {
    for (const OfferedPort& second : seconds) {
      if (auto pair = grade_pair(first, second)) graded.push_back(std::move(*pair));
    }
  }
  std::ranges::sort(graded, {}, &GradedPair::grade);
  std::vector<PortPair> ranked;
  for (GradedPair& each : graded) {
    if (peer_leads) std::swap(each.pair.own, each.pair.peer);
    ranked.push_back(std::move(each.pair));
  }
  return ranked;
}

std::vector<std::size_t> choose_pairs(std::span<const PortPair> ranked, int limit) {
  std::vector<std::size_t> chosen;
  for (std::size_t index = 0; index < ranked.size() && std::ssize(chosen) < limit; ++index) {
    const PortPair& pair = ranked[index];
    const PortPair& best = ranked.front();
    // A much slower pair would hold up the data that is striped over the others.
    const bool is_fast = best.megabits == 0 || pair.megabits > best.megabits / 2;
    const bool shares_a_port =
        std::ranges::any_of(chosen, [&](std::size_t other) { return have_common_port(pair, ranked[other]); });
    if (pair.reach == best.reach && is_fast && !shares_a_port) chosen.push_back(index);
  }
  return chosen;
}

bool is_on_offer(const RdmaEndpoint& endpoint, const PortOffer& offer) {
  return std::ranges::any_of(offer.ports, [&](const RdmaPort& port) {
    return port.device == endpoint.device && port.number == endpoint.port && port.lid == endpoint.lid &&
           std::ranges::any_of(port.addresses, [&](const RdmaAddress& address) {
             return address.index == endpoint.gid_index && address.gid == endpoint.gid;
           });
  });
}

bool is_on_same_port(const RdmaEndpoint& left, const RdmaEndpoint& right) {
  return left.device == right.device && left.port == right.port;
}

bool have_common_port(const PortPair& one, const PortPair& other) {
  return is_on_same_port(one.own, other.own) || is_on_same_port(one.peer, other.peer);
}

bool needs_global_route(const RdmaEndpoint& own, const RdmaEndpoint& peer) {
  return own.kind != GidKind::infiniband || own.needs_gid || peer.needs_gid ||
         common_bits(own.gid, peer.gid) < infiniband_prefix;
}

RdmaEndpoint endpoint_of(const RdmaPort& port, const RdmaAddress& address, int partition_index) {
  return {.device = port.device,
          .port = port.number,
          .gid_index = address.index,
          .gid = address.gid,
          .kind = address.kind,
          .lid = port.lid,
          .needs_gid = port.needs_gid,
          .partition_index = partition_index};
}

std::string port_name(const RdmaPort& port) { return port_name(endpoint_of(port, {})); }

std::string port_name(const RdmaEndpoint& endpoint) {
  return fmt::format("{}:{}", printable(endpoint.device), endpoint.port);
}

std::string describe(const RdmaEndpoint& endpoint) {
  return fmt::format("{}, GID {} ({}, {})", port_name(endpoint), endpoint.gid_index, name_of(endpoint.kind),
                     describe(endpoint.gid));
}

}  // namespace troupe::verbs
