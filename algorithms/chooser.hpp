// Chooses the algorithm for a collective call, and predicts how long each candidate would take.
#pragma once

#include <map>
#include <tuple>
#include <vector>

#include "algorithms/cost.hpp"
#include "algorithms/selectors/registry.hpp"

namespace troupe {

/// An algorithm and the time that the cost model predicts for it.
struct Candidate {
  AlgorithmSpec spec;
  double seconds;
};

/// Runs the selectors for one communicator. A selector is a rule for choosing, such as "use the algorithm
/// that the user forced", "use the tuning file" or "use the lowest predicted time". A rank uses this class to
/// pick an algorithm, and `troupe plan` to explain the choice.
///
/// It caches candidates and cost models, so only one thread at a time may use it. `group` and `selectors`
/// must outlive it.
class AlgorithmChooser {
 public:
  explicit AlgorithmChooser(const CommunicatorInfo& group, const Selectors& selectors = built_in_selectors())
      : group_(group), selectors_(selectors) {}

  [[nodiscard]] const CommunicatorInfo& group() const { return group_; }

  /// Returns the choice of the first selector that matches. If none does, throws an error with each
  /// selector's reason.
  AlgorithmChoice choose(Pattern pattern, const PayloadSize& payload) {
    return selectors_.select({pattern, payload, *this});
  }

  /// Returns the algorithms that support the collective and are worth considering on this topology, fastest
  /// first.
  std::vector<Candidate> candidates(Pattern pattern, const PayloadSize& payload);

  /// Returns the predicted time of one call, in seconds. `spec` must support `pattern`.
  double predict(const AlgorithmSpec& spec, Pattern pattern, const PayloadSize& payload);

 private:
  const CommunicatorInfo& group_;
  const Selectors& selectors_;
  /// The algorithms that `candidates` considers for each collective.
  std::map<Pattern, std::vector<AlgorithmSpec>> specs_;
  /// Keyed by the algorithm's id, the collective, and how many times wider than an element an unfinished
  /// reduction is (2 for fp16 summed in float).
  std::map<std::tuple<std::uint32_t, Pattern, std::size_t>, Cost> costs_;
};

}  // namespace troupe
