// Chooses the device, the port and the GID from which an RDMA connection leaves. A GID is one of a port's
// addresses; over Ethernet (RoCE) it holds an IP address. These are pure functions of a list of ports, so
// they can be tested without a device.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "messages/setup.hpp"
#include "transport/verbs/verbs_settings.hpp"

namespace troupe::verbs {

/// The error code for a host that has no usable RDMA port. No code means that, so this borrows `peer_lost`,
/// with which Troupe falls back to the next transport quietly. The codes `system` and `invalid_argument`
/// would print a warning, although such a host is normal.
inline constexpr ErrorCode no_device = ErrorCode::peer_lost;

/// One entry of a port's GID table.
struct GidEntry {
  int index = 0;
  Gid gid{};
  GidKind kind = GidKind::roce_v2;
};

/// What a port and its device can do, as libibverbs reports it.
struct DeviceLimits {
  /// A value of `ibv_mtu`, not a number of bytes.
  int mtu = 0;
  /// The most bytes that one work request can move.
  std::uint32_t largest_message = 0;
  /// The most work requests that a send or receive queue can hold.
  int queue_depth = 0;
  /// The most entries that a completion queue can hold.
  int max_completions = 0;
  /// How many of the peer's RDMA reads one queue pair can serve at once.
  int max_reads_served = 0;
  /// How many RDMA reads of its own one queue pair can have in progress.
  int max_reads_issued = 0;
};

/// A port of an RDMA device on this host.
struct DevicePort {
  std::string device;
  int number = 1;
  bool active = true;
  /// The entries of the port's GID table that are in use.
  std::vector<GidEntry> gids;
  /// The LID (local identifier), which is the port's address within an InfiniBand subnet.
  std::uint16_t lid = 0;
  /// True if the port cannot be addressed by its LID alone.
  bool needs_gid = false;
  DeviceLimits limits{};
};

/// A port, and the one of its GIDs that a connection uses.
struct PortAndGid {
  DevicePort port;
  GidEntry entry;
};

/// Picks the best port and GID that the settings allow: InfiniBand before RoCE v2, and that before RoCE v1.
/// The first in `ports` wins a tie. Throws if nothing fits, and names any setting that is at fault.
///
/// The two ends exchange their choices on an ordinary TCP connection. `own_ip` is this end's IP address on
/// that connection, written as a GID, or empty if there is none. Among GIDs of one kind it is preferred,
/// because it is known to reach the peer. The end that chooses second passes the other end's choice as
/// `peer`, and must find a GID of the same kind.
PortAndGid choose_local_port(std::span<const DevicePort> ports, const VerbsSettings& settings,
                             const std::optional<Gid>& own_ip, const QueuePairInfo* peer = nullptr);

/// Whether packets to `peer` need a global routing header. They do not within one InfiniBand subnet.
bool needs_routing_header(const PortAndGid& source, const QueuePairInfo& peer);

/// For logs and errors, such as "mlx5_0:1, GID 3 (RoCE v2, 192.0.2.1)".
std::string describe(const PortAndGid& source);

}  // namespace troupe::verbs
