#include "platform/machine/topology.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <map>
#include <troupe/error.hpp>

namespace troupe {
namespace {

// The number of ranks in each directly wired part of a mesh-clos host that is not fully meshed.
constexpr int mesh_size = 4;

[[noreturn]] void refuse_shape(std::string_view shape, std::string_view why) {
  throw Error(ErrorCode::invalid_argument, fmt::format("the shape \"{}\" {}", shape, why));
}

// Splits a shape into its leading factors, outermost first, and the terms of its last factor. For example,
// "2x4+3" gives {2} and {4, 3}.
std::pair<std::vector<int>, std::vector<int>> read_shape(std::string_view shape) {
  std::vector<int> factors;
  std::vector<int> terms;
  for (const char* at = shape.begin();; ++at) {
    int number = 0;
    const auto [end, error] = std::from_chars(at, shape.end(), number);
    const char next = end == shape.end() ? '+' : *end;
    const bool times = (next == 'x' || next == 'X') && terms.empty();
    if (error != std::errc() || number < 1 || !(times || next == '+')) {
      refuse_shape(shape, "must be like 8, 4x8, 2x4x8, or 4+2+3 for unequal hosts");
    }
    (times ? factors : terms).push_back(number);
    if (end == shape.end()) return {factors, terms};
    at = end;
  }
}

// Returns, for each group of `level`, how many groups of `lower` it contains.
std::vector<int> parts_in(const Level& level, const Level& lower) {
  std::vector<int> parts(level.groups());
  for (int rank = 0, seen = 0; rank < std::ssize(level.group_of); ++rank) {
    if (lower.group_of[rank] < seen) continue;
    ++seen;
    ++parts[level.group_of[rank]];
  }
  return parts;
}

}  // namespace

std::string_view name_of(LevelKind reach) {
  // Users see these words, which differ from the enumerators.
  return std::array{"NUMA node", "mesh", "host", "pod", "cluster"}.at(static_cast<std::size_t>(reach));
}

std::string_view name_of(Fabric fabric) { return fabric_names.at(static_cast<std::size_t>(fabric)); }

int Level::groups() const { return std::ranges::max(group_of) + 1; }

std::vector<int> Level::sizes() const {
  std::vector<int> sizes(groups());
  for (const int group : group_of) ++sizes[group];
  return sizes;
}

Topology Topology::nest(std::vector<Level> labelled) {
  std::vector<int> above(labelled[0].group_of.size());
  for (std::size_t index = labelled.size(); index-- > 0;) {
    Level& level = labelled[index];
    std::map<std::pair<int, int>, int> numbers;
    for (std::size_t rank = 0; rank < above.size(); ++rank) {
      const std::pair label(above[rank], level.group_of[rank]);
      level.group_of[rank] = numbers.try_emplace(label, static_cast<int>(numbers.size())).first->second;
    }
    above = level.group_of;
  }
  if (labelled.back().groups() > 1) labelled.push_back({LevelKind::cluster, std::vector<int>(above.size())});
  if (labelled.back().reach == LevelKind::pod) labelled.back().reach = LevelKind::cluster;
  return {std::move(labelled), {}};
}

Topology Topology::of_shape(std::string_view shape) {
  auto [factors, hosts] = read_shape(shape);
  double ranks = 0;
  for (const int size : hosts) ranks += size;
  for (const int factor : factors) ranks *= factor;
  if (hosts.size() > 1) factors.push_back(static_cast<int>(hosts.size()));
  if (ranks > max_planned_ranks)
    refuse_shape(shape, fmt::format("has more than {} ranks", max_planned_ranks));
  if (std::ssize(factors) >= max_levels)
    refuse_shape(shape, fmt::format("has more than {} levels", max_levels));

  std::vector<Level> levels{{LevelKind::host, {}}};
  for (int host = 0; std::ssize(levels[0].group_of) < static_cast<int>(ranks); ++host) {
    levels[0].group_of.insert(levels[0].group_of.end(), hosts[host % hosts.size()], host);
  }
  std::ranges::reverse(factors);
  for (const int factor : factors) {
    levels.push_back({LevelKind::pod, levels.back().group_of});
    for (int& group : levels.back().group_of) group /= factor;
  }
  return nest(std::move(levels));
}

Topology Topology::discovered(const std::vector<int>& hosts, const std::vector<int>& numa_nodes) {
  Topology topology = nest({{LevelKind::numa, numa_nodes}, {LevelKind::host, hosts}});
  const int nodes = topology.levels[0].groups();
  if (nodes == topology.hosts() || nodes == topology.ranks()) topology.levels.erase(topology.levels.begin());
  return topology;
}

Topology Topology::wired(const Wiring& how) const {
  std::vector<Level> labelled = levels;
  if (how.fabric == Fabric::mesh_clos && !how.fully_meshed && labelled[0].reach == LevelKind::host) {
    Level meshes{LevelKind::mesh, {}};
    std::vector<int> seen(hosts());
    for (const int host : labelled[0].group_of) meshes.group_of.push_back(seen[host]++ / mesh_size);
    labelled.insert(labelled.begin(), std::move(meshes));
  }
  return {nest(std::move(labelled)).levels, how};
}

Topology Topology::subset(const std::vector<int>& members) const {
  std::vector<Level> labelled;
  for (const Level& level : levels) {
    labelled.push_back({level.reach, {}});
    for (const int member : members) labelled.back().group_of.push_back(level.group_of[member]);
  }
  Topology part{nest(std::move(labelled)).levels, wiring};
  if (std::ssize(members) == ranks()) return part;
  while (part.levels.back().reach > LevelKind::host && part.levels.end()[-2].groups() == 1)
    part.levels.pop_back();
  return {nest(std::move(part.levels)).levels, wiring};
}

int Topology::host_level() const {
  return static_cast<int>(std::ranges::find(levels, LevelKind::host, &Level::reach) - levels.begin());
}

std::string Topology::shape() const {
  const auto uniform = [](const std::vector<int>& sizes) {
    return std::ranges::count(sizes, sizes[0]) == std::ssize(sizes);
  };
  const int host = host_level();
  const std::vector<int> sizes = levels[host].sizes();
  if (!uniform(sizes) && std::ssize(levels) == host + 2) return fmt::to_string(fmt::join(sizes, "+"));
  std::string text;
  for (int level = static_cast<int>(levels.size()) - 1; level >= host; --level) {
    const std::vector<int> parts = level == host ? sizes : parts_in(levels[level], levels[level - 1]);
    text += uniform(parts) ? fmt::to_string(parts[0]) : fmt::format("({})", fmt::join(parts, "+"));
    if (level > host) text += 'x';
  }
  return text;
}

}  // namespace troupe
