#include "platform/machine/host_info.hpp"

#include <sched.h>

#include <filesystem>
#include <fstream>

namespace troupe {
namespace {

namespace fs = std::filesystem;

std::vector<int> allowed_cpus() {
  constexpr int sets = 8;  // room for 8,192 processors
  std::vector<cpu_set_t> mask(sets);
  const std::size_t bytes = sets * sizeof(cpu_set_t);
  std::vector<int> cpus;
  if (sched_getaffinity(0, bytes, mask.data()) != 0) return cpus;
  for (int cpu = 0; cpu < sets * CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET_S(cpu, bytes, mask.data())) cpus.push_back(cpu);
  }
  return cpus;
}

// Returns a control group's CPU quota in cores, or 0 if it has none. No limit is written as "max" in cgroup
// v2 and as -1 in v1.
double quota_of(const fs::path& group) {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? quota / period : 0;
}

void read_cpu_quota(HostInfo& facts) {
  std::ifstream groups("/proc/self/cgroup");
  for (std::string id, controllers, path; std::getline(groups, id, ':') &&
                                          std::getline(groups, controllers, ':') &&
                                          std::getline(groups, path);) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    const fs::path mount = controllers.empty() ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu";
    // Walk up to the root, since a parent's quota applies too. Inside a container the path may not exist,
    // because the container's own group is mounted as the root.
    for (fs::path group = path;; group = group.parent_path()) {
      const double quota = quota_of(mount / group.relative_path());
      if (quota > 0 && (facts.cpu_quota == 0 || quota < facts.cpu_quota)) {
        facts.cpu_quota = quota;
        facts.cpu_quota_group = group;
      }
      if (!group.has_relative_path()) break;
    }
  }
}

}  // namespace

HostInfo read_host_info() {
  HostInfo facts;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> facts.machine;
  std::error_code without_proc;
  facts.host = facts.machine + fs::read_symlink("/proc/thread-self/ns/net", without_proc).string();
  facts.cpus = allowed_cpus();
  read_cpu_quota(facts);
  return facts;
}

}  // namespace troupe
