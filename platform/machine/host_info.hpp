// What this process can tell about where it runs.
#pragma once

#include <string>
#include <vector>

namespace troupe {

struct HostInfo {
  /// The same for every process under one running kernel, whatever their host names say.
  std::string machine;
  /// The machine and the network namespace, which is the reach of an abstract Unix socket.
  std::string host;
  std::vector<int> cpus;
  /// The tightest limit on processor time, in cores, and the control group that sets it; 0 for none.
  double cpu_quota = 0;
  std::string cpu_quota_group;
};

HostInfo read_host_info();

}  // namespace troupe
