#include "transport/verbs/address.hpp"

#include <arpa/inet.h>
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <tuple>

namespace troupe::verbs {
namespace {

constexpr std::size_t ipv4_start = 12;

bool is_ipv4(const Gid& gid) {
  constexpr std::array<std::uint8_t, ipv4_start> prefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
  return std::equal(prefix.begin(), prefix.end(), gid.begin());
}

bool is_link_local(const Gid& gid) {
  if (is_ipv4(gid)) return gid[ipv4_start] == 169 && gid[ipv4_start + 1] == 254;
  return gid[0] == 0xfe && (gid[1] & 0xc0) == 0x80;
}

int common_bits(const Gid& left, const Gid& right) {
  const auto [left_byte, right_byte] = std::ranges::mismatch(left, right);
  const int equal_bits = 8 * static_cast<int>(left_byte - left.begin());
  return left_byte == left.end()
             ? equal_bits
             : equal_bits + std::countl_zero(static_cast<std::uint8_t>(*left_byte ^ *right_byte));
}

std::string describe(const Gid& gid) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  const bool short_form = is_ipv4(gid);
  inet_ntop(short_form ? AF_INET : AF_INET6, &gid[short_form ? ipv4_start : 0], text.data(), text.size());
  return text.data();
}

std::string_view name_of(GidKind kind) {
  if (kind == GidKind::infiniband) return "InfiniBand";
  return kind == GidKind::roce_v1 ? "RoCE v1" : "RoCE v2";
}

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
    if (port.active && (settings.device.empty() || settings.device == port.device) &&
        (settings.port == 0 || settings.port == port.number)) {
      allowed.push_back(&port);
    }
  }
  if (!allowed.empty()) return allowed;
  const std::string found = names.empty() ? "none" : fmt::to_string(fmt::join(names, ", "));
  if (!settings.device.empty()) {
    throw Error(
        ErrorCode::invalid_argument,
        fmt::format("TROUPE_VERBS_DEVICE names {}{}, which is no active RDMA port; the host has {}",
                    settings.device, settings.port == 0 ? "" : fmt::format(":{}", settings.port), found));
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
