// Finds out where this process runs and which processors it may use.
#pragma once

#include <string>
#include <vector>

namespace troupe {

/// Ranks compare these values when they join, to learn which of them share a host and whether they have
/// enough cores.
struct HostInfo {
  /// The kernel's boot id. It is equal for all processes under one running kernel, whatever their host names
  /// are.
  std::string machine;
  /// The boot id and the network namespace. Processes with equal values can reach each other's abstract Unix
  /// sockets.
  std::string host;
  /// The processors in the calling thread's affinity mask.
  std::vector<int> cpus;
  /// The tightest CPU quota in cores, or 0 if there is none, and the control group that sets it.
  double cpu_quota = 0;
  std::string cpu_quota_group;
};

HostInfo read_host_info();

}  // namespace troupe
