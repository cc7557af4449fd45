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

/// Throws `invalid_argument` if a TROUPE_* environment variable, including those of the transports, has a
/// wrong value.
TROUPE_API void check_settings();

/// The full names of the environment variables that the transports read.
TROUPE_API std::vector<std::string> transport_variables();

}  // namespace troupe::detail
