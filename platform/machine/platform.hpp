// The figures that describe a machine. Troupe uses them to predict which algorithm is fastest for a
// collective, and to size the chunks in which the data travels. They come from this host, or from a data file
// for an accelerator chip such as Huawei's Ascend 910B, and the user can override each. `troupe info` prints
// them.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "platform/text/quantity.hpp"

namespace troupe {

/// Sizes are in bytes, bandwidths in bytes a second, and times in seconds. 0 means that the machine has no
/// such part. Counts and flags are doubles too, so that one table (`platform_fields`) can parse and print all
/// figures.
struct Platform {
  bool operator==(const Platform&) const = default;

  std::string name;
  std::string arch;
  /// The kinds of core, as text: "CPU" for a host.
  std::string core_types;

  double cores = 0;
  /// An Ascend chip's compute cores. Its "cube" cores multiply matrices. These counts are only displayed.
  double ai_cores = 0;
  double cube_cores = 0;
  double vector_cores = 0;
  /// The width of a vector operation.
  double vector_bytes = 0;
  double clock_ghz = 0;

  /// The on-chip buffers of an Ascend core. The unified buffer limits the chunk size; the L0 buffers are only
  /// displayed.
  double l0a_bytes = 0;
  double l0b_bytes = 0;
  double l0c_bytes = 0;
  double unified_buffer_bytes = 0;
  /// Caches.
  double l1_bytes = 0;
  double l2_bytes = 0;
  double l3_bytes = 0;
  /// The size of the buffer through which HCCL, Huawei's collective library, copies data. The rules that
  /// imitate HCCL's choice of algorithm compare a call's size with it.
  double staging_bytes = 0;
  /// The speeds of a chip's L2 cache and of its main memory (HBM), which the maker gives with no unit. Troupe
  /// reads `hbm_rating` as bytes a cycle for each core, and only displays `l2_rating`.
  double l2_rating = 0;
  double hbm_rating = 0;

  /// The link between two ranks of one host.
  double link_latency = 0;
  double link_bandwidth = 0;
  /// The network between hosts.
  double network_latency = 0;
  double network_bandwidth = 0;
  /// The processor time that each end spends on sending or receiving one chunk, whatever its size, within a
  /// host.
  double link_overhead = 0;
  /// The same between hosts, over sockets and over RDMA.
  double network_overhead = 0;
  double rdma_overhead = 0;
  /// The fraction by which a shared network port slows down each time the number of its connections doubles.
  double network_contention = 0;
  /// 1 if each rank has its own network ports, as a chip does. 0 if a host's ranks share its memory and one
  /// network port.
  double own_ports = 0;
  /// How many chunks of a collective can be in transit from one rank to another, each in a fixed buffer.
  double channel_depth = 0;

  // `load_platform` derives the remaining figures from those above, unless the user has set them.

  /// How fast one rank copies and reduces data in its own memory.
  double copy_bandwidth = 0;
  double reduce_bandwidth = 0;
  /// The sizes of the pieces in which data is pipelined, within a host and between hosts.
  double chunk_bytes = 0;
  double network_chunk_bytes = 0;
  /// The size to which chunks between hosts may grow if the job measures a long round trip.
  double max_network_chunk_bytes = 0;
  /// An output of at least this size is written with stores that bypass the cache.
  double streaming_bytes = 0;
  /// The network between pods, which are groups of hosts.
  double spine_latency = 0;
  double spine_bandwidth = 0;
};

/// Describes one numeric member of Platform, so that it can be parsed, checked and printed by its key.
struct PlatformField {
  std::string_view key;
  double Platform::* value;
  Unit unit;
  /// The range of values that a user may set.
  double min;
  double max;
  /// True if the value must be a whole number.
  bool whole = false;
};

std::span<const PlatformField> platform_fields();

/// The names of the built-in platforms: "host", and then the chips.
std::vector<std::string> platform_names();

/// Returns a complete Platform, with its derived figures. `chip` is one of `platform_names`, or the path of a
/// chip's JSON file like those in platform/chips/. `overrides` is a list such as
/// "l2_bytes=2M,network_bandwidth=25Gbit". Throws `invalid_argument` if either is wrong.
Platform load_platform(std::string_view chip, std::string_view overrides = {});

/// Describes this machine from what hwloc and the kernel report, with typical values for the rest. The
/// derived figures are left 0.
Platform describe_host();

/// Logical processors, by the kernel's numbers, in ascending order.
using Cpus = std::vector<int>;

/// The NUMA node that holds all of `cpus`, or -1.
int numa_node_of(const Cpus& cpus);
/// Groups `cpus` by physical core. Cores that share a cache are next to each other in the result.
std::vector<Cpus> cores_of(const Cpus& cpus);

}  // namespace troupe
