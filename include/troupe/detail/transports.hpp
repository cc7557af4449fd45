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

/// Throws `invalid_argument` if a TROUPE_* environment variable, including those of the transports, has a
/// wrong value.
TROUPE_API void check_settings();

/// The full names of the environment variables that the transports read.
TROUPE_API std::vector<std::string> transport_variables();

}  // namespace troupe::detail
