// One description of a machine, from which chunk sizes and costs derive: this host, or a chip's data file.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "platform/text/quantity.hpp"

namespace troupe {

/// Sizes are in bytes, bandwidths in bytes a second and times in seconds. 0 stands for "has none".
struct Platform {
  bool operator==(const Platform&) const = default;

  std::string name;
  std::string arch;
  std::string core_types;

  double cores = 0;
  double ai_cores = 0;
  double cube_cores = 0;
  double vector_cores = 0;
  double vector_bytes = 0;
  double clock_ghz = 0;

  double l0a_bytes = 0;
  double l0b_bytes = 0;
  double l0c_bytes = 0;
  double unified_buffer_bytes = 0;
  double l1_bytes = 0;
  double l2_bytes = 0;
  double l3_bytes = 0;
  double staging_bytes = 0;
  /// As a chip's maker gives them, with no unit. They are taken as bytes a cycle for each core.
  double l2_rating = 0;
  double hbm_rating = 0;

  /// Between two ranks of a host.
  double link_latency = 0;
  double link_bandwidth = 0;
  /// Between hosts.
  double network_latency = 0;
  double network_bandwidth = 0;
  /// What a frame costs each end, whatever its size.
  double link_overhead = 0;
  double network_overhead = 0;
  /// The time that a shared port loses each time that the connections through it double, as a fraction.
  double network_contention = 0;
  /// 1 where each rank has its own ports. 0 where a host's ranks share its memory and one network port.
  double own_ports = 0;
  double channel_depth = 0;

  // These derive from the others unless they are set.
  double copy_bandwidth = 0;
  double reduce_bandwidth = 0;
  double chunk_bytes = 0;
  double network_chunk_bytes = 0;
  /// An output of this size bypasses the cache.
  double streaming_bytes = 0;
  /// Between pods.
  double spine_latency = 0;
  double spine_bandwidth = 0;
};

struct PlatformField {
  std::string_view key;
  double Platform::* value;
  Unit unit;
  /// The bounds of a value that is set.
  double min;
  double max;
  bool whole = false;
};

std::span<const PlatformField> platform_fields();

/// "host", then the chips that are built in.
std::vector<std::string> platform_names();

/// `chip` is one of `platform_names`, or the path of a chip file. `overrides` is a list such as
/// "l2_bytes=2M,network_bandwidth=25Gbit".
Platform load_platform(std::string_view chip, std::string_view overrides = {});

/// What hwloc and the kernel say of this machine, with typical values for what they cannot know.
Platform describe_host();

/// Processors, by the kernel's numbers and in their order.
using Cpus = std::vector<int>;

/// The NUMA node that holds all of `cpus`, or -1.
int numa_node_of(const Cpus& cpus);
/// The same processors core by core, with cores that share a cache side by side.
std::vector<Cpus> cores_of(const Cpus& cpus);

}  // namespace troupe
