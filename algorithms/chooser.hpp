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

/// The network between hosts that a prediction is made for.
enum class AssumedNetwork : std::uint8_t {
  /// The platform's figures, with the round trip that the job measured.
  measured,
  /// The platform's figures alone, which are the same in every run.
  unmeasured,
  /// As `measured`, but with at most 1 Gbit/s.
  narrow,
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
    if (payload.same_count_on_all_ranks) return selectors_.select({pattern, payload, *this});
    // All ranks must choose alike, so a size that differs between them is ignored.
    AlgorithmChoice choice = selectors_.select({pattern, PayloadSize(), *this});
    choice.counts = {};
    return choice;
  }

  /// Returns the algorithms that support the collective and are worth considering on this topology, fastest
  /// first. The times are for this size, but the order is that for the first size of its class
  /// (count_range.hpp).
  std::vector<Candidate> candidates(Pattern pattern, const PayloadSize& payload,
                                    AssumedNetwork network = AssumedNetwork::measured);

  /// Returns the fastest candidate by the platform's figures alone, which is the same in every run.
  AlgorithmSpec usual(Pattern pattern, const PayloadSize& payload) {
    return candidates(pattern, payload, AssumedNetwork::unmeasured).front().spec;
  }

  /// Returns the predicted time of one call, in seconds. `spec` must support `pattern`.
  double predict(const AlgorithmSpec& spec, Pattern pattern, const PayloadSize& payload,
                 AssumedNetwork network = AssumedNetwork::measured);

  /// Returns what all ranks' plans for the call would have in common. `spec` must support `pattern`.
  const PlanLayout& layout(const AlgorithmSpec& spec, Pattern pattern, const PayloadSize& payload);

 private:
  /// The cost model for one assumed network.
  struct Model {
    const Cost& cost(const AlgorithmSpec& spec, Pattern pattern, const PayloadSize& payload);

    CommunicatorInfo group;
    /// The algorithms that `candidates` considers for each collective.
    std::map<Pattern, std::vector<AlgorithmSpec>> specs{};
    /// Keyed by the algorithm's id, the collective, and how many times wider than an element an unfinished
    /// reduction is (2 for fp16 summed in float).
    std::map<std::tuple<std::uint32_t, Pattern, std::size_t>, Cost> costs{};
  };

  Model& model_of(AssumedNetwork network);

  const CommunicatorInfo& group_;
  const Selectors& selectors_;
  /// Each is made when it is first needed.
  std::map<AssumedNetwork, Model> models_;
};

}  // namespace troupe
