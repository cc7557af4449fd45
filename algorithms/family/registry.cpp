// The list of algorithms. An algorithm's position is part of its id in call signatures.
#include <array>

#include "algorithms/family/algorithm.hpp"

namespace troupe {

std::span<const Algorithm* const> algorithms() {
  using namespace family;
  static constexpr std::array registry{
      &mesh_one_shot,      &mesh_two_shot,      &ring,     &double_ring,
      &recursive_doubling, &halving_doubling,   &nhr,      &nb,
      &binomial_tree,      &double_binary_tree, &pairwise, &star,
      &dissemination,      &mesh_ring_order,
  };
  static_assert(registry.size() <= 15, "an AlgorithmSpec's id has four bits for each of its algorithms");
  return registry;
}

}  // namespace troupe
