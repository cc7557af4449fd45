// Finds out where this process runs and which processors it may use.
#pragma once

#include <string>
#include <vector>

namespace troupe {

/// The processes of a job (its ranks) compare these values when they first connect, to learn which of them
/// share a host and whether they have enough cores.
struct HostInfo {
  /// The kernel's boot id. It is equal for all processes under one running kernel, whatever their host names
  /// are.
  std::string machine;
  /// The boot id and the network namespace, so two containers on one machine may count as two hosts.
  /// Processes with equal values can reach each other's abstract Unix sockets.
  std::string host;
  /// The processors in the calling thread's affinity mask.
  std::vector<int> cpus;
  /// The tightest CPU quota of the process's control group and its ancestors, in cores, or 0 if there is
  /// none.
  double cpu_quota = 0;
  /// The path of the control group that sets that quota.
  std::string cpu_quota_group;
};

/// A value that the system does not provide is left empty.
HostInfo read_host_info();

}  // namespace troupe
