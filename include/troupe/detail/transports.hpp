// Lets the `troupe` program ask the library about its transports, the ways of moving bytes between processes
// (such as shared memory, TCP and RDMA). This is not part of the API.
#pragma once

#include <string>
#include <troupe/detail/export.hpp>
#include <vector>

namespace troupe::detail {

struct TransportStatus {
  std::string name;
  /// Why the transport cannot be used on this host. Empty if it works.
  std::string problem;
};

/// Tries each transport by running a barrier over it between two ranks in this process. Transports that need
/// a medium set up beforehand, such as a mapped device, are left out. Throws if the settings are wrong.
TROUPE_API std::vector<TransportStatus> probe_transports();

struct InterfaceStatus {
  std::string name;
  /// Each with the length of its subnet's prefix, as in "192.0.2.1/24".
  std::vector<std::string> addresses;
  /// The speed that the interface reports, in Mbit/s, or 0 if it reports none.
  int megabits = 0;
};

/// The network interfaces that a rank on this host would offer to its peers. Throws if the settings are
/// wrong.
TROUPE_API std::vector<InterfaceStatus> offered_interfaces();

struct RdmaPortStatus {
  /// The device and the port's number, as in "mlx5_0:1".
  std::string name;
  bool active = false;
  /// "InfiniBand", "RoCE v2" or "RoCE v1", and the GID that the port would offer first. The texts are empty,
  /// and the index is -1, if it has none that the settings allow.
  std::string fabric{};
  std::string address{};
  int gid_index = -1;
  /// The speed in Mbit/s, or 0 if the port reports none.
  int megabits = 0;
  /// The largest payload of a packet, in bytes.
  int mtu = 0;
  /// -1 if it is not known.
  int numa_node = -1;
  /// Whether a rank that is alone on this host would start with the port, and why or why not.
  bool chosen = false;
  std::string reason;
};

/// The InfiniBand and RoCE ports of this host, active or not. Throws if the settings are wrong.
TROUPE_API std::vector<RdmaPortStatus> rdma_ports();

/// Throws `invalid_argument` if a TROUPE_* environment variable, including those of the transports, has a
/// wrong value.
TROUPE_API void check_settings();

/// The full names of the environment variables that the transports read.
TROUPE_API std::vector<std::string> transport_variables();

}  // namespace troupe::detail
