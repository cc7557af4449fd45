// The TROUPE_VERBS_ variables, with which a user overrides Troupe's choice of RDMA ports, partition and
// traffic class.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "platform/settings/settings.hpp"

namespace troupe::verbs {

/// The names of the variables, for the transport's entry in the registry.
inline constexpr std::array variables{"TROUPE_VERBS_DEVICE", "TROUPE_VERBS_GID_INDEX", "TROUPE_VERBS_PKEY",
                                      "TROUPE_VERBS_SERVICE_LEVEL", "TROUPE_VERBS_TRAFFIC_CLASS"};

/// The bits of a partition key that name the partition. A key without any of them marks an unused entry.
inline constexpr std::uint16_t partition_bits = 0x7fff;

/// One item of TROUPE_VERBS_DEVICE.
struct PortName {
  /// Such as "mlx5_0".
  std::string device;
  /// A port of that device, counted from 1, which follows a colon. 0 for any port.
  int port = 0;
};

struct VerbsSettings {
  /// The ports that may be used. Empty for all.
  std::vector<PortName> devices{};
  /// An index into the port's table of addresses (GIDs). -1 leaves the choice to Troupe.
  int gid_index = -1;
  /// The partition to use, as a key without its membership bit. 0 leaves the choice to Troupe.
  int partition = 0;
  // These two go into each connection's address vector, and select its quality of service.
  int traffic_class = 0;
  int service_level = 0;
};

/// Throws `invalid_argument`, naming the variable, if a value is wrong.
VerbsSettings read_verbs_settings(const Settings& settings);

/// Whether TROUPE_VERBS_DEVICE allows the port.
bool allows_port(const VerbsSettings& settings, std::string_view device, int port);

/// The value of TROUPE_VERBS_DEVICE, for errors.
std::string device_list(const VerbsSettings& settings);

}  // namespace troupe::verbs
