// The messages with which two processes add RDMA queue pairs to their connection, and tell each other which
// of their memory may be written (transport/verbs/). They travel as JSON, so their field names and their
// order in RdmaMessage are part of the wire protocol.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "messages/notice.hpp"

namespace troupe {

/// The address of an RDMA port. Over Ethernet (RoCE) it has the form of an IPv6 address.
using Gid = std::array<std::uint8_t, 16>;

enum class GidKind : std::uint8_t { infiniband, roce_v1, roce_v2 };

/// One entry of a port's GID table.
struct RdmaAddress {
  bool operator==(const RdmaAddress&) const = default;

  int index = 0;
  Gid gid{};
  GidKind kind = GidKind::roce_v2;
  /// How many of the GID's 128 bits name its subnet. 0 if that is not known.
  int prefix = 0;
};

/// A port of an RDMA device.
struct RdmaPort {
  bool operator==(const RdmaPort&) const = default;

  std::string device;
  /// Counted from 1.
  int number = 1;
  bool active = true;
  /// The entries of the GID table that are in use.
  std::vector<RdmaAddress> addresses{};
  /// The table of partition keys, up to its last entry that is in use.
  std::vector<std::uint16_t> partitions{0xffff};
  /// The local identifiers, within an InfiniBand subnet, of the port and of the subnet's manager.
  std::uint16_t lid = 0;
  std::uint16_t manager_lid = 0;
  /// True if the port cannot be addressed by its LID alone.
  bool needs_gid = false;
  /// The speed in Mbit/s, or 0 if the port reports none.
  int megabits = 0;
  /// The largest payload of a packet, in bytes.
  int mtu = 1024;
  /// The NUMA node that the device is attached to, or -1 if that is not known.
  int numa_node = -1;
};

/// The ports that a process can use.
struct PortOffer {
  bool operator==(const PortOffer&) const = default;

  /// In the process's order of preference.
  std::vector<RdmaPort> ports;
  /// How many ports it would use for one peer.
  int share = 1;
  /// The NUMA node on which the process runs, or -1 if it is not bound to one.
  int numa_node = -1;
};

/// Where one end of a queue pair is.
struct RdmaEndpoint {
  bool operator==(const RdmaEndpoint&) const = default;

  std::string device;
  int port = 1;
  int gid_index = 0;
  Gid gid{};
  GidKind kind = GidKind::roce_v2;
  std::uint16_t lid = 0;
  bool needs_gid = false;
  /// An index into the port's table of partition keys.
  int partition_index = 0;
};

/// An address in the peer's process, and the key that gives a device access to it.
struct RemoteAddress {
  std::uint64_t address = 0;
  std::uint32_t key = 0;
};

/// What one end of a queue pair must know about the other's, apart from its endpoint.
struct QueuePairInfo {
  /// The device's number for the queue pair.
  std::uint32_t number = 0;
  /// The first packet sequence number that this end will use.
  std::uint32_t first_packet = 0;
  /// Memory that the peer may write and read in its trial.
  RemoteAddress trial_buffer{};
};

// The messages. One of the two processes is the *leader*, which chooses the ports, and numbers the streams.

/// Each end sends this first, and again whenever its ports change.
struct PortsOffered {
  PortOffer offer;
  /// The end with the lower rank leads. Two gateways may have the same rank, and a random number then
  /// decides.
  int rank = 0;
  std::uint64_t tie_breaker = 0;
};

/// The leader asks for a queue pair between these two endpoints.
struct PairRequested {
  std::uint16_t stream = 0;
  RdmaEndpoint leader;
  RdmaEndpoint follower;
  int mtu = 0;
  QueuePairInfo info;
};

/// The follower's end is connected, and ready for the trial.
struct PairAccepted {
  std::uint16_t stream = 0;
  QueuePairInfo info;
};

/// The leader's trial has passed, and the queue pair may carry data.
struct PairConfirmed {
  std::uint16_t stream = 0;
};

/// The sender has halted its end of the queue pair, or could not make it.
struct PairClosed {
  std::uint16_t stream = 0;
  /// Empty if nothing has failed, and the leader merely prefers another queue pair.
  std::string cause;
};

/// The leader has found no pair of ports that works.
struct SearchFailed {
  Fault cause;
};

/// The key with which a region can be written through one of its owner's devices.
struct RegionKey {
  std::string device;
  std::uint32_t key = 0;
};

/// The receiver may write this region of the sender's memory directly. It replaces any earlier keys.
struct RegionOffered {
  std::uint32_t region = 0;
  std::uint64_t address = 0;
  std::vector<RegionKey> keys;
};

/// The receiver must start no more direct writes to the region, and answer with RegionReleased.
struct RegionWithdrawn {
  std::uint32_t region = 0;
};

/// This follows the last direct write to the region in the connection's order, so its owner may deregister
/// it.
struct RegionReleased {
  std::uint32_t region = 0;
};

using RdmaMessage = std::variant<PortsOffered, PairRequested, PairAccepted, PairConfirmed, PairClosed,
                                 SearchFailed, RegionOffered, RegionWithdrawn, RegionReleased>;

}  // namespace troupe
