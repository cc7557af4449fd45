#include "cli/job/cores.hpp"

#include <hwloc.h>

#include <algorithm>
#include <memory>

#include "platform/host.hpp"
#include "platform/system.hpp"

namespace troupe::cli {

std::vector<Cpus> allowed_cores() {
  hwloc_topology_t topology = nullptr;
  checked(hwloc_topology_init(&topology), "read the processors' layout");
  const std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)> owner(topology,
                                                                                 hwloc_topology_destroy);
  checked(hwloc_topology_load(topology), "read the processors' layout (--no-bind does without it)");

  const Cpus allowed = read_host_facts().cpus;
  std::vector<Cpus> cores;
  hwloc_obj_t last_core = nullptr;
  for (hwloc_obj_t thread = hwloc_get_obj_by_type(topology, HWLOC_OBJ_PU, 0); thread != nullptr;
       thread = thread->next_cousin) {
    const int cpu = static_cast<int>(thread->os_index);
    if (!std::ranges::binary_search(allowed, cpu)) continue;
    hwloc_obj_t core = hwloc_get_ancestor_obj_by_type(topology, HWLOC_OBJ_CORE, thread);
    if (core == nullptr || core != last_core) cores.emplace_back();
    cores.back().push_back(cpu);
    last_core = core;
  }
  return cores;
}

std::vector<Cpus> share_cores(const std::vector<Cpus>& cores, int ranks) {
  std::vector<Cpus> units = cores;
  if (std::ssize(cores) < ranks) {
    units.clear();
    for (const Cpus& core : cores) {
      for (const int cpu : core) units.push_back({cpu});
    }
  }
  std::vector<Cpus> shares(ranks);
  const std::size_t each = units.size() / ranks;
  for (std::size_t unit = 0; unit < each * ranks; ++unit) {
    Cpus& share = shares[unit / each];
    share.insert(share.end(), units[unit].begin(), units[unit].end());
  }
  return shares;
}

}  // namespace troupe::cli
