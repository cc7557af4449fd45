// The algorithms by name, and the choice among them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "algorithms/plan.hpp"

namespace troupe {

/// Facts about a communicator that all its ranks agree on. A choice may depend on these and the signature
/// only.
struct Group {
  int size = 1;
  /// Some pair of ranks cannot share memory.
  bool networked = false;
  bool strict = false;
};

struct Algorithm {
  [[nodiscard]] bool fits(Pattern pattern, const Group& group) const;

  std::string_view name;
  Plan (*plan)(const Role&);
  std::uint32_t patterns;  // a bit for each
  bool folds_in_rank_order;
};

std::span<const Algorithm> algorithms();

/// An algorithm's number in signatures; never 0.
std::uint32_t id_of(const Algorithm& algorithm);
const Algorithm& algorithm_with_id(std::uint32_t id);

/// Throws an error that lists those that fit, if this one does not.
const Algorithm& find_algorithm(std::string_view name, Collective collective, const Group& group);

/// `bytes` is the size of the vector, or of the largest part.
const Algorithm& choose_algorithm(Pattern pattern, std::size_t bytes, const Group& group);

}  // namespace troupe
