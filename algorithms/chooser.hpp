// Picks the algorithm for a call, and can say why.
#pragma once

#include <map>
#include <tuple>
#include <vector>

#include "algorithms/cost.hpp"
#include "algorithms/selectors/registry.hpp"

namespace troupe {

struct Candidate {
  AlgorithmSpec spec;
  double seconds;
};

/// Remembers what it has worked out, so one thread at a time may use it. The group must outlive it.
class AlgorithmChooser {
 public:
  explicit AlgorithmChooser(const Group& group, const Selectors& selectors = built_in_selectors())
      : group_(group), selectors_(selectors) {}

  [[nodiscard]] const Group& group() const { return group_; }

  /// Throws if no selector matches, with each one's reason.
  AlgorithmChoice choose(Pattern pattern, const PayloadSize& payload) {
    return selectors_.select({pattern, payload, *this});
  }

  /// Those that fit the collective and are worth costing on this topology, the cheapest first.
  std::vector<Candidate> candidates(Pattern pattern, const PayloadSize& payload);

  double predict(const AlgorithmSpec& spec, Pattern pattern, const PayloadSize& payload);

 private:
  const Group& group_;
  const Selectors& selectors_;
  std::map<Pattern, std::vector<AlgorithmSpec>> specs_;
  std::map<std::tuple<std::uint32_t, Pattern, std::size_t>, Cost> costs_;
};

}  // namespace troupe
