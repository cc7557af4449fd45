// The half of port_choice.hpp that looks at one host: which ports a process offers, and in what order.
#include <fmt/format.h>

#include <algorithm>
#include <tuple>

#include "transport/verbs/port_choice.hpp"

namespace troupe::verbs {
namespace {

// Why a port is not offered. A later value means that the port passed more of the checks.
enum class Exclusion : std::uint8_t { not_named, down, no_address, no_such_gid, no_partition, none };

bool allows_address(const VerbsSettings& settings, const RdmaAddress& address) {
  return settings.gid_index < 0 || settings.gid_index == address.index;
}

bool allows_partition(const VerbsSettings& settings, std::uint16_t key) {
  const int partition = key & partition_bits;
  return partition != 0 && (settings.partition == 0 || settings.partition == partition);
}

Exclusion exclusion_of(const RdmaPort& port, const VerbsSettings& settings) {
  if (!allows_port(settings, port.device, port.number)) return Exclusion::not_named;
  if (!port.active) return Exclusion::down;
  if (port.addresses.empty()) return Exclusion::no_address;
  if (std::ranges::none_of(port.addresses, [&](const auto& each) { return allows_address(settings, each); }))
    return Exclusion::no_such_gid;
  if (std::ranges::none_of(port.partitions, [&](auto key) { return allows_partition(settings, key); }))
    return Exclusion::no_partition;
  return Exclusion::none;
}

// Leaves only what the settings allow, with the best address first.
RdmaPort as_offered(RdmaPort port, const VerbsSettings& settings) {
  std::erase_if(port.addresses, [&](const RdmaAddress& each) { return !allows_address(settings, each); });
  // An address with no known prefix is on none of this process's interfaces. It may be another container's.
  std::ranges::stable_sort(port.addresses, {}, [](const RdmaAddress& each) {
    return std::tuple(reach_of(each), is_link_local(each.gid), each.prefix == 0, !is_ipv4(each.gid));
  });
  if (port.addresses.size() > max_offered_addresses) port.addresses.resize(max_offered_addresses);
  // A queue pair names its partition by index, so the other keys are blanked and not removed.
  for (std::uint16_t& key : port.partitions) {
    if (!allows_partition(settings, key)) key = 0;
  }
  return port;
}

// The lower is the better, and the ranks of a host are spread over ports that have the same. InfiniBand wins
// a tie, because the Ethernet ports of a host that has both are usually there for storage.
auto offer_grade(const RdmaPort& port, int numa_node) {
  const RdmaAddress& best = port.addresses.front();
  return std::tuple(reach_of(best), -port.megabits, is_far(port, numa_node),
                    best.kind != GidKind::infiniband);
}

// Where the ports of the `index`th of `count` ranks begin, among `ports` equal ones.
int first_port_of(int index, int count, int ports) {
  return count > ports ? index % ports : index * ports / count;
}

std::string missing_port_text(std::span<const RdmaPort> ports, const VerbsSettings& settings) {
  std::vector<std::string> names;
  for (const RdmaPort& port : ports)
    names.push_back(fmt::format("{}{}", port_name(port), port.active ? "" : " (down)"));
  const std::string found = names.empty() ? "none" : fmt::to_string(fmt::join(names, ", "));
  if (!settings.devices.empty()) {
    return fmt::format("TROUPE_VERBS_DEVICE names {}, {} active RDMA port; the host has {}",
                       device_list(settings),
                       settings.devices.size() == 1 ? "which is no" : "none of which is an", found);
  }
  return ports.empty() ? "the host has no RDMA device" : "the host has no active RDMA port, only " + found;
}

std::string missing_gid_text(std::span<const RdmaPort> ports, const VerbsSettings& settings) {
  std::vector<std::string> found;
  for (const RdmaPort& port : ports) {
    if (exclusion_of(port, settings) != Exclusion::no_such_gid) continue;
    for (const RdmaAddress& address : port.addresses) found.push_back(describe(endpoint_of(port, address)));
  }
  return fmt::format("there is no GID at TROUPE_VERBS_GID_INDEX={}; the host has {}", settings.gid_index,
                     fmt::join(found, "; "));
}

std::string missing_partition_text(std::span<const RdmaPort> ports, const VerbsSettings& settings) {
  std::vector<std::string> found;
  for (const RdmaPort& port : ports) {
    if (exclusion_of(port, settings) != Exclusion::no_partition) continue;
    for (const std::uint16_t key : port.partitions) {
      if ((key & partition_bits) != 0) found.push_back(fmt::format("{:#06x} on {}", key, port_name(port)));
    }
  }
  return fmt::format("no RDMA port is in the partition TROUPE_VERBS_PKEY={:#06x}; the host has {}",
                     settings.partition, found.empty() ? "none" : fmt::to_string(fmt::join(found, ", ")));
}

std::string exclusion_text(Exclusion exclusion, const VerbsSettings& settings) {
  if (exclusion == Exclusion::not_named) return "TROUPE_VERBS_DEVICE leaves it out";
  if (exclusion == Exclusion::down) return "it is not active";
  if (exclusion == Exclusion::no_address) return "it has no address";
  if (exclusion == Exclusion::no_such_gid)
    return fmt::format("it has no GID at TROUPE_VERBS_GID_INDEX={}", settings.gid_index);
  if (settings.partition == 0) return "it is in no partition";
  return fmt::format("it is not in the partition TROUPE_VERBS_PKEY={:#06x}", settings.partition);
}

// Names the first part of `offer_grade` in which `port` is worse than `best`.
std::string why_worse(const RdmaPort& port, const RdmaPort& best, int numa_node) {
  const Reach reach = reach_of(port.addresses.front());
  if (reach != reach_of(best.addresses.front()))
    return reach == Reach::roce_v1 ? "it has only RoCE v1" : "it has only a link-local address";
  if (port.megabits != best.megabits)
    return port.megabits == 0 ? "it reports no speed" : "it is slower than " + port_name(best);
  if (is_far(port, numa_node) != is_far(best, numa_node))
    return fmt::format("this process runs on NUMA node {}, which is nearer to {}", numa_node,
                       port_name(best));
  return fmt::format("{} is as fast, and is InfiniBand", port_name(best));
}

std::string why_best(const PortOffer& offer, std::ptrdiff_t equals) {
  if (offer.ports.size() == 1) return "it is the only usable port";
  if (equals == 1) return "it is the best port";
  return fmt::format("it is one of {} equal ports, over which the host's ranks are spread", equals);
}

}  // namespace

bool is_far(const RdmaPort& port, int numa_node) {
  return numa_node >= 0 && port.numa_node >= 0 && port.numa_node != numa_node;
}

void require_usable_port(std::span<const RdmaPort> ports, const VerbsSettings& settings) {
  // The port that came closest to being usable shows what is at fault.
  Exclusion closest = Exclusion::not_named;
  for (const RdmaPort& port : ports) closest = std::max(closest, exclusion_of(port, settings));
  switch (closest) {
    case Exclusion::not_named:
    case Exclusion::down:
      throw Error(settings.devices.empty() ? ErrorCode::peer_lost : ErrorCode::invalid_argument,
                  missing_port_text(ports, settings));
    case Exclusion::no_address: throw Error(ErrorCode::peer_lost, "no RDMA port of the host has an address");
    case Exclusion::no_such_gid: throw Error(ErrorCode::invalid_argument, missing_gid_text(ports, settings));
    case Exclusion::no_partition:
      if (settings.partition == 0)
        throw Error(ErrorCode::peer_lost, "no RDMA port of the host is in a partition");
      throw Error(ErrorCode::invalid_argument, missing_partition_text(ports, settings));
    case Exclusion::none: break;
  }
}

PortOffer offer_ports(std::span<const RdmaPort> ports, const VerbsSettings& settings,
                      const RankPlace& place) {
  PortOffer offer{.ports = {}, .numa_node = place.numa_node};
  for (const RdmaPort& port : ports) {
    if (exclusion_of(port, settings) == Exclusion::none) offer.ports.push_back(as_offered(port, settings));
  }
  const auto grade = [&](const RdmaPort& port) { return offer_grade(port, place.numa_node); };
  // Far ports start at the next NUMA node, so that ranks on nodes without a port do not all take the same
  // ones. Names decide the rest, since the order in which devices are listed can differ between processes.
  // A shorter name comes first, which puts mlx5_2 before mlx5_10.
  std::ranges::sort(offer.ports, {}, [&](const RdmaPort& port) {
    return std::tuple(grade(port), port.numa_node < place.numa_node, port.numa_node, port.device.size(),
                      std::string_view(port.device), port.number);
  });

  const int count = std::max(place.count, 1);
  const int index = std::clamp(place.index, 0, count - 1);
  for (auto first = offer.ports.begin(); first != offer.ports.end();) {
    const auto last = std::ranges::upper_bound(first, offer.ports.end(), grade(*first), {}, grade);
    const int equals = static_cast<int>(last - first);
    const int start = first_port_of(index, count, equals);
    if (first == offer.ports.begin() && count <= equals)
      offer.share = std::min(first_port_of(index + 1, count, equals) - start, max_queue_pairs);
    std::rotate(first, first + start, last);
    first = last;
  }
  if (offer.ports.size() > max_offered_ports) offer.ports.resize(max_offered_ports);
  return offer;
}

std::vector<PortUse> explain_ports(std::span<const RdmaPort> ports, const VerbsSettings& settings,
                                   int numa_node) {
  const PortOffer offer = offer_ports(ports, settings, {.numa_node = numa_node});
  const auto is_best = [&](const RdmaPort& port) {
    return offer_grade(port, numa_node) == offer_grade(offer.ports.front(), numa_node);
  };
  std::vector<PortUse> uses;
  for (const RdmaPort& listed : ports) {
    const RdmaPort port = as_offered(listed, settings);
    const auto position = std::ranges::find_if(offer.ports, [&](const RdmaPort& offered) {
      return offered.device == port.device && offered.number == port.number;
    });
    PortUse& use = uses.emplace_back();
    if (!port.addresses.empty()) use.address = port.addresses.front();
    if (const Exclusion exclusion = exclusion_of(listed, settings); exclusion != Exclusion::none) {
      use.reason = exclusion_text(exclusion, settings);
    } else if (position == offer.ports.end()) {
      use.reason = fmt::format("a rank offers only its best {} ports", max_offered_ports);
    } else if (!is_best(port)) {
      use.reason = why_worse(port, offer.ports.front(), numa_node);
    } else if (position - offer.ports.begin() >= offer.share) {
      use.reason = fmt::format("one rank uses at most {} ports, and other ranks of the host take this one",
                               max_queue_pairs);
    } else {
      use.chosen = true;
      use.reason = why_best(offer, std::ranges::count_if(offer.ports, is_best));
    }
  }
  return uses;
}

}  // namespace troupe::verbs
