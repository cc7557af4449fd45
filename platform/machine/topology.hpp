// Which ranks are near which: nested groups, from the smallest to the one that holds everyone.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace troupe {

/// What a level's groups are. A `mesh` is a directly wired part of a mesh-clos host.
enum class LevelKind : std::uint8_t { numa, mesh, host, pod, cluster };

/// How the ranks of a host are wired.
enum class Fabric : std::uint8_t { mesh, clos, mesh_clos };

/// The fabrics as users spell them.
inline constexpr std::array<std::string_view, 3> fabric_names{"mesh", "clos", "mesh-clos"};

std::string_view name_of(LevelKind reach);
std::string_view name_of(Fabric fabric);

struct Level {
  [[nodiscard]] int groups() const;
  /// Ranks in each group.
  [[nodiscard]] std::vector<int> sizes() const;
  bool operator==(const Level&) const = default;

  LevelKind reach = LevelKind::host;
  /// For each rank. Groups are numbered in order of their lowest ranks.
  std::vector<int> group_of;
};

struct Wiring {
  bool operator==(const Wiring&) const = default;

  Fabric fabric = Fabric::mesh;
  bool two_die = false;
  /// Of a mesh-clos.
  bool fully_meshed = false;
  bool pcie_mixed = false;
};

struct Topology {
  /// From labels, one list a level and one label a rank. Equal labels group ranks that share the groups
  /// above. Adds a level for everyone if the last has several groups.
  static Topology nest(std::vector<Level> labelled);

  /// "8" is one host, "4x8" four hosts of eight, "2x4x8" two pods of those, and "4+2+3" three unequal hosts.
  static Topology of_shape(std::string_view shape);

  /// What a job finds by itself. `numa_nodes` is -1 for a rank that is not bound to one.
  static Topology discovered(const std::vector<int>& hosts, const std::vector<int>& numa_nodes);

  /// With other wiring, and the level of meshes that it implies.
  [[nodiscard]] Topology wired(const Wiring& how) const;
  /// Of some of the ranks, in that order.
  [[nodiscard]] Topology subset(const std::vector<int>& members) const;

  [[nodiscard]] int ranks() const { return static_cast<int>(levels[0].group_of.size()); }
  [[nodiscard]] int host_level() const;
  [[nodiscard]] int hosts() const { return levels[host_level()].groups(); }
  /// The lowest level on which the two share a group.
  [[nodiscard]] int meeting_level(int rank, int other) const {
    int level = 0;
    while (levels[level].group_of[rank] != levels[level].group_of[other]) ++level;
    return level;
  }

  /// Such as "4x8" or "4+2+3". It counts the levels from hosts up.
  [[nodiscard]] std::string shape() const;

  bool operator==(const Topology&) const = default;

  std::vector<Level> levels{{LevelKind::host, {0}}};
  Wiring wiring;
};

inline constexpr int max_planned_ranks = 1 << 16;
inline constexpr int max_levels = 8;

}  // namespace troupe
