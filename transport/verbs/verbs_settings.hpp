// The TROUPE_VERBS_ variables, with which a user overrides Troupe's choice of RDMA port and traffic class.
#pragma once

#include <array>
#include <string>

#include "platform/settings/settings.hpp"

namespace troupe::verbs {

/// The names of the variables, for the transport's entry in the registry.
inline constexpr std::array variables{"TROUPE_VERBS_DEVICE", "TROUPE_VERBS_GID_INDEX",
                                      "TROUPE_VERBS_SERVICE_LEVEL", "TROUPE_VERBS_TRAFFIC_CLASS"};

struct VerbsSettings {
  /// A device's name, such as "mlx5_0". Empty for any device.
  std::string device;
  /// A port of that device, counted from 1, which TROUPE_VERBS_DEVICE gives after a colon. 0 for any port.
  int port = 0;
  /// An index into the port's table of addresses (GIDs). -1 leaves the choice to Troupe.
  int gid_index = -1;
  // These two go into each connection's address vector, and select its quality of service.
  int traffic_class = 0;
  int service_level = 0;
};

/// Throws `invalid_argument`, naming the variable, if a value is wrong.
VerbsSettings read_verbs_settings(const Settings& settings);

}  // namespace troupe::verbs
