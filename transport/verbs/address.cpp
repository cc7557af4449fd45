#include "transport/verbs/address.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>

#include "transport/verbs/gid.hpp"

namespace troupe::verbs {
namespace {

bool can_reach(const GidEntry& entry, const QueuePairInfo& peer) {
  return entry.kind == peer.kind &&
         (entry.kind != GidKind::roce_v2 || is_ipv4(entry.gid) == is_ipv4(peer.gid));
}

// The GID with the greatest tuple is chosen. InfiniBand comes first, because on a host that has it the
// Ethernet ports are usually the slow ones.
auto preference(const GidEntry& entry, const std::optional<Gid>& own_ip, const QueuePairInfo* peer) {
  const bool wanted_scope = is_link_local(entry.gid) == (peer != nullptr && is_link_local(peer->gid));
  return std::tuple(entry.kind == GidKind::infiniband, entry.kind == GidKind::roce_v2, wanted_scope,
                    entry.gid == own_ip, peer == nullptr ? 0 : common_bits(entry.gid, peer->gid),
                    is_ipv4(entry.gid));
}

std::vector<const DevicePort*> allowed_ports(std::span<const DevicePort> ports,
                                             const VerbsSettings& settings) {
  std::vector<const DevicePort*> allowed;
  std::vector<std::string> names;
  for (const DevicePort& port : ports) {
    names.push_back(fmt::format("{}:{}{}", port.device, port.number, port.active ? "" : " (down)"));
    if (port.active && allows_port(settings, port.device, port.number)) {
      allowed.push_back(&port);
    }
  }
  if (!allowed.empty()) return allowed;
  const std::string found = names.empty() ? "none" : fmt::to_string(fmt::join(names, ", "));
  if (!settings.devices.empty()) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("TROUPE_VERBS_DEVICE names {}, which is no active RDMA port; the host has {}",
                            device_list(settings), found));
  }
  throw Error(no_device, ports.empty() ? "the host has no RDMA device"
                                       : fmt::format("the host has no active RDMA port, only {}", found));
}

}  // namespace

PortAndGid choose_local_port(std::span<const DevicePort> ports, const VerbsSettings& settings,
                             const std::optional<Gid>& own_ip, const QueuePairInfo* peer) {
  std::optional<PortAndGid> best;
  std::vector<std::string> rejected;
  for (const DevicePort* port : allowed_ports(ports, settings)) {
    for (const GidEntry& entry : port->gids) {
      if ((settings.gid_index >= 0 && settings.gid_index != entry.index) ||
          (peer != nullptr && !can_reach(entry, *peer))) {
        rejected.push_back(describe({*port, entry}));
      } else if (!best || preference(entry, own_ip, peer) > preference(best->entry, own_ip, peer)) {
        best = {*port, entry};
      }
    }
  }
  if (best) return *best;
  if (rejected.empty()) throw Error(no_device, "no RDMA port of the host has an address");
  std::string wanted;
  if (settings.gid_index >= 0) wanted = fmt::format(" at TROUPE_VERBS_GID_INDEX={}", settings.gid_index);
  if (peer != nullptr) {
    wanted += fmt::format(" to match the other end's {}", name_of(peer->kind));
    if (peer->kind == GidKind::roce_v2) wanted += is_ipv4(peer->gid) ? " over IPv4" : " over IPv6";
  }
  throw Error(peer == nullptr ? ErrorCode::invalid_argument : ErrorCode::system,
              fmt::format("there is no GID{}; the host has {}", wanted, fmt::join(rejected, "; ")));
}

bool needs_routing_header(const PortAndGid& source, const QueuePairInfo& peer) {
  constexpr int subnet_bits = 64;
  return source.entry.kind != GidKind::infiniband || source.port.needs_gid || peer.needs_gid ||
         common_bits(source.entry.gid, peer.gid) < subnet_bits;
}

std::string describe(const PortAndGid& source) {
  return fmt::format("{}:{}, GID {} ({}, {})", source.port.device, source.port.number, source.entry.index,
                     name_of(source.entry.kind), describe(source.entry.gid));
}

}  // namespace troupe::verbs
