// Describes which ranks are close to each other, as nested groups: for example, NUMA nodes within hosts
// within pods. A pod is a set of hosts with a faster network among them, such as a rack. Troupe uses the
// topology to choose and plan collective algorithms that keep traffic on the faster links.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace troupe {

/// What the groups of a level are. A `mesh` is a directly wired part of a host (see `Fabric::mesh_clos`), a
/// `pod` is a group of hosts or of smaller pods, and `cluster` is the single group at the top of a job with
/// several hosts.
enum class LevelKind : std::uint8_t { numa, mesh, host, pod, cluster };

/// How the ranks within a host are connected: by a link for each pair (`mesh`), through a switch (`clos`), or
/// as small meshes that a switch joins (`mesh_clos`).
enum class Fabric : std::uint8_t { mesh, clos, mesh_clos };

/// The fabrics as users spell them.
inline constexpr std::array<std::string_view, 3> fabric_names{"mesh", "clos", "mesh-clos"};

std::string_view name_of(LevelKind reach);
std::string_view name_of(Fabric fabric);

/// One level of a topology: a partition of all ranks into groups.
struct Level {
  /// The number of groups.
  [[nodiscard]] int groups() const;
  /// The number of ranks in each group.
  [[nodiscard]] std::vector<int> sizes() const;
  bool operator==(const Level&) const = default;

  /// What this level's groups are, such as hosts.
  LevelKind reach = LevelKind::host;
  /// The group of each rank. Groups are numbered from 0, in order of their lowest ranks.
  std::vector<int> group_of;
};

/// How the accelerator chips within a host are connected. This affects the cost model, the candidate
/// algorithms, and the rules that imitate how HCCL, Huawei's collective library, chooses a broadcast.
struct Wiring {
  bool operator==(const Wiring&) const = default;

  Fabric fabric = Fabric::mesh;
  /// The mesh spans two silicon dies. Only the rules that imitate HCCL read this.
  bool two_die = false;
  /// In a mesh-clos host, every pair of ranks also has a direct link.
  bool fully_meshed = false;
  /// Some links within a host are PCIe, which is modelled as half as fast.
  bool pcie_mixed = false;
};

/// The levels of a communicator's ranks. There is always a host level, each level's groups nest in the next
/// level's, and the last level has one group. Two hosts with two ranks each have two levels, whose `group_of`
/// are {0,0,1,1} for the hosts and {0,0,0,0} for the cluster.
struct Topology {
  /// Builds a topology from levels whose `group_of` holds arbitrary labels, lowest level first. Two ranks
  /// share a group if their labels are equal on that level and on all higher ones, so NUMA node 0 of two
  /// hosts gives two groups. If the last level has several groups, a level with all ranks is added.
  static Topology nest(std::vector<Level> labelled);

  /// Parses a shape: "8" is one host with eight ranks, "4x8" is four such hosts, "2x4x8" is two pods of four
  /// hosts each, and "4+2+3" is three unequal hosts.
  static Topology of_shape(std::string_view shape);

  /// Builds the topology that a job detects by itself. Both arguments are indexed by rank, and equal numbers
  /// mean the same host or node. A NUMA node is -1 for a rank that is not bound to one. The NUMA level is
  /// left out if it has one group for each host or for each rank.
  static Topology discovered(const std::vector<int>& hosts, const std::vector<int>& numa_nodes);

  /// Returns a copy with this wiring. For a mesh-clos that is not fully meshed, it adds a level of four-rank
  /// meshes below the hosts, unless there is a level below them already.
  [[nodiscard]] Topology wired(const Wiring& how) const;
  /// Returns the topology of a communicator whose rank i is rank `members[i]` of this one.
  [[nodiscard]] Topology subset(const std::vector<int>& members) const;

  [[nodiscard]] int ranks() const { return static_cast<int>(levels[0].group_of.size()); }
  /// The index in `levels` of the level whose groups are hosts.
  [[nodiscard]] int host_level() const;
  [[nodiscard]] int hosts() const { return levels[host_level()].groups(); }
  /// Returns the index of the lowest level on which the two ranks share a group.
  [[nodiscard]] int meeting_level(int rank, int other) const {
    int level = 0;
    while (levels[level].group_of[rank] != levels[level].group_of[other]) ++level;
    return level;
  }

  /// Formats the shape, such as "4x8" or "4+2+3". Levels below the host are not shown.
  [[nodiscard]] std::string shape() const;

  bool operator==(const Topology&) const = default;

  /// From the smallest groups up. The default is one host with one rank.
  std::vector<Level> levels{{LevelKind::host, {0}}};
  Wiring wiring;
};

/// The limits for a topology that the user describes, by a shape or by a rank table (a JSON file that lists
/// the ranks and their servers).
inline constexpr int max_planned_ranks = 1 << 16;
inline constexpr int max_levels = 8;

}  // namespace troupe
