// Describes this machine as a Platform, from what hwloc and sysfs report.
#include <hwloc.h>
#include <sys/utsname.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <memory>

#include "platform/kernels/kernels.hpp"
#include "platform/machine/platform.hpp"
#include "platform/os/system.hpp"

namespace troupe {
namespace {

// The topology is loaded once and never freed, because other threads may still join jobs while the process
// exits.
hwloc_topology_t machine() {
  static hwloc_topology* const loaded = [] {
    hwloc_topology_t topology = nullptr;
    checked(hwloc_topology_init(&topology), "read the machine's topology");
    hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
    checked(hwloc_topology_load(topology), "read the machine's topology");
    return topology;
  }();
  return loaded;
}

double cache_bytes(hwloc_obj_type_t level, double typical) {
  const hwloc_obj* const cache = hwloc_get_obj_by_type(machine(), level, 0);
  return cache != nullptr && cache->attr->cache.size > 0 ? static_cast<double>(cache->attr->cache.size)
                                                         : typical;
}

std::string processor_name() {
  hwloc_obj* const package = hwloc_get_obj_by_type(machine(), HWLOC_OBJ_PACKAGE, 0);
  const char* const model = package != nullptr ? hwloc_obj_get_info_by_name(package, "CPUModel") : nullptr;
  const std::string name = model != nullptr ? model : "host";
  return name.substr(0, name.find_last_not_of(' ') + 1);
}

// The speed of the fastest physical network port, in bytes a second. If no port reports one, as is common in
// virtual machines, 10 Gbit/s is assumed.
double port_bandwidth() {
  double megabits = 0;
  std::error_code without_sysfs;
  for (const auto& port : std::filesystem::directory_iterator("/sys/class/net", without_sysfs)) {
    double speed = 0;
    const bool physical = std::filesystem::exists(port.path() / "device", without_sysfs);
    if (physical && std::ifstream(port.path() / "speed") >> speed) megabits = std::max(megabits, speed);
  }
  constexpr double typical_megabits = 10'000;
  return (megabits > 0 ? megabits : typical_megabits) * 1e6 / 8;
}

}  // namespace

Platform describe_host() {
  constexpr double kib = 1024;
  utsname kernel{};
  uname(&kernel);
  return {.name = processor_name(),
          .arch = kernel.machine,
          .core_types = "CPU",
          .cores = static_cast<double>(std::max(hwloc_get_nbobjs_by_type(machine(), HWLOC_OBJ_CORE), 1)),
          .vector_bytes = static_cast<double>(kernels::vector_bytes()),
          .clock_ghz = 3,
          .l1_bytes = cache_bytes(HWLOC_OBJ_L1CACHE, 32 * kib),
          .l2_bytes = cache_bytes(HWLOC_OBJ_L2CACHE, kib * kib),
          .l3_bytes = cache_bytes(HWLOC_OBJ_L3CACHE, 0),
          .staging_bytes = 200 * kib * kib,
          .link_latency = 0.3e-6,
          .link_bandwidth = 30e9,
          .network_latency = 30e-6,
          .network_bandwidth = port_bandwidth(),
          .link_overhead = 0.05e-6,
          .network_overhead = 3e-6,
          // Assumed, as for a chip's own port: posting to a device takes no system call.
          .rdma_overhead = 0.5e-6,
          .network_contention = 0.08,
          .channel_depth = 8};
}

int numa_node_of(const Cpus& cpus) {
  const int nodes = hwloc_get_nbobjs_by_type(machine(), HWLOC_OBJ_NUMANODE);
  for (int index = 0; index < nodes; ++index) {
    const hwloc_obj* const node = hwloc_get_obj_by_type(machine(), HWLOC_OBJ_NUMANODE, index);
    const auto holds = [&](int cpu) { return hwloc_bitmap_isset(node->cpuset, cpu) != 0; };
    if (std::ranges::all_of(cpus, holds)) return static_cast<int>(node->os_index);
  }
  return -1;
}

std::vector<Cpus> cores_of(const Cpus& cpus) {
  std::vector<Cpus> cores;
  hwloc_obj_t last_core = nullptr;
  for (hwloc_obj_t thread = hwloc_get_obj_by_type(machine(), HWLOC_OBJ_PU, 0); thread != nullptr;
       thread = thread->next_cousin) {
    const int cpu = static_cast<int>(thread->os_index);
    if (!std::ranges::binary_search(cpus, cpu)) continue;
    hwloc_obj_t core = hwloc_get_ancestor_obj_by_type(machine(), HWLOC_OBJ_CORE, thread);
    if (core == nullptr || core != last_core) cores.emplace_back();
    cores.back().push_back(cpu);
    last_core = core;
  }
  return cores;
}

}  // namespace troupe
