// The messages with which two processes add RDMA queue pairs to their connection, and tell each other which
// of their memory may be written (transport/verbs/). They travel as JSON, so their field names and their
// order in RdmaMessage are part of the wire protocol.
#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "messages/setup.hpp"

namespace troupe {

/// One entry of a port's GID table.
struct RdmaAddress {
  int index = 0;
  Gid gid{};
  GidKind kind = GidKind::roce_v2;
  /// How many of the GID's 128 bits name its subnet. 0 if that is not known.
  int prefix = 0;
};

/// A port of an RDMA device.
struct RdmaPort {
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

}  // namespace troupe
