// Which device, port and GID an RDMA connection leaves by. Pure functions.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "messages/setup.hpp"
#include "platform/settings/settings.hpp"

namespace troupe::verbs {

/// A host without RDMA is only out of reach that way. Any other code means a fault that is worth a warning.
inline constexpr ErrorCode no_device = ErrorCode::peer_lost;

struct GidEntry {
  int index = 0;
  Gid gid{};
  GidKind kind = GidKind::roce_v2;
};

struct DeviceLimits {
  /// As verbs numbers it.
  int mtu = 0;
  std::uint32_t largest_message = 0;
  int queue_depth = 0;
  int completions = 0;
  int reads_served = 0;
  int reads_issued = 0;
};

struct Port {
  std::string device;
  int number = 1;
  bool active = true;
  /// The table's entries that are in use.
  std::vector<GidEntry> gids;
  std::uint16_t lid = 0;
  bool needs_gid = false;
  DeviceLimits limits{};
};

struct LocalPort {
  Port port;
  GidEntry entry;
};

/// `own_ip` is where the set-up socket leaves from, and so is known to reach the peer. The end that chooses
/// second passes the other's choice as `peer`. Throws if nothing fits, and names the setting at fault.
LocalPort choose_local_port(std::span<const Port> ports, const VerbsSettings& settings,
                            const std::optional<Gid>& own_ip, const QueuePairInfo* peer = nullptr);

/// False where LIDs are enough.
bool needs_routing_header(const LocalPort& source, const QueuePairInfo& peer);

/// Such as "mlx5_0:1, GID 3 (RoCE v2, 192.0.2.1)".
std::string describe(const LocalPort& source);

}  // namespace troupe::verbs
