#include "algorithms/registry.hpp"

#include <fmt/format.h>

#include <array>

#include "algorithms/planners.hpp"

namespace troupe {
namespace {

using enum Pattern;

template <class... Patterns>
constexpr std::uint32_t set_of(Patterns... patterns) {
  return ((1U << static_cast<unsigned>(patterns)) | ...);
}

constexpr std::array registry{
    Algorithm{"mesh_one_shot", plan_mesh_one_shot, ~0U, true},
    Algorithm{"mesh_two_shot", plan_mesh_two_shot, set_of(broadcast, all_reduce, reduce), true},
    Algorithm{"ring", plan_ring, set_of(broadcast, all_reduce, reduce, all_gather, reduce_scatter), false},
    Algorithm{"dissemination", plan_dissemination, set_of(barrier), true},
};
const auto& [one_shot, two_shot, ring, dissemination] = registry;

}  // namespace

bool Algorithm::fits(Pattern pattern, const Group& group) const {
  return (patterns & set_of(pattern)) != 0 && (folds_in_rank_order || !group.strict || !reduces(pattern));
}

std::span<const Algorithm> algorithms() { return registry; }

std::uint32_t id_of(const Algorithm& algorithm) {
  return static_cast<std::uint32_t>(&algorithm - registry.data()) + 1;
}

const Algorithm& algorithm_with_id(std::uint32_t id) { return registry.at(id - 1); }

const Algorithm& find_algorithm(std::string_view name, Collective collective, const Group& group) {
  std::vector<std::string_view> fitting;
  for (const Algorithm& algorithm : registry) {
    if (!algorithm.fits(pattern_of(collective), group)) continue;
    if (algorithm.name == name) return algorithm;
    fitting.push_back(algorithm.name);
  }
  throw Error(
      ErrorCode::invalid_argument,
      fmt::format("{}: the algorithm \"{}\" does not fit{}; those that do are {}", name_of(collective), name,
                  group.strict ? " a strict communicator" : "", fmt::join(fitting, ", ")));
}

const Algorithm& choose_algorithm(Pattern pattern, std::size_t bytes, const Group& group) {
  constexpr int largest_mesh = 8;
  if (pattern == barrier) return group.size <= largest_mesh && !group.networked ? one_shot : dissemination;
  // What could be sent in the time that one more hop takes.
  const std::size_t hop_bytes = group.networked ? 128U << 10 : 16U << 10;
  const std::size_t ranks = group.size;
  const std::size_t part = has_one_vector(pattern) ? bytes / ranks : bytes;
  // A ring sends no more than a mesh, and over two channels; it pays once its hops are small beside its
  // parts.
  const bool wide = group.networked || group.size > largest_mesh;
  if (wide && ranks > 2 && part >= hop_bytes && ring.fits(pattern, group)) return ring;
  const bool second_hop_pays = ranks > 2 && part * (ranks - 1) * (ranks - 2) > hop_bytes;
  return second_hop_pays && two_shot.fits(pattern, group) ? two_shot : one_shot;
}

}  // namespace troupe
