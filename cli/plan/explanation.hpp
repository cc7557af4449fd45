// The output of `troupe plan`: which algorithm Troupe would choose for one collective call, and why.
#pragma once

#include <string>
#include <vector>

#include "algorithms/chooser.hpp"

namespace troupe::cli {

/// The choice for one call, with everything that is printed about it. Nothing is run: all times are predicted
/// from the machine's latencies and bandwidths.
struct PlanExplanation {
  /// One of the algorithms that were considered, including the chosen one.
  struct Alternative {
    std::string algorithm;
    /// The predicted time. It is empty if the algorithm cannot run this call.
    std::optional<double> seconds;
    /// Why the algorithm was not chosen. It is empty for the chosen algorithm.
    std::string reason;
  };

  /// Returns a heading such as "all_reduce of 1 GiB on 32 ranks (4x8, mesh; host)". In the brackets are the
  /// topology, here 4 hosts of 8 ranks each wired as a mesh, and the name of the machine's description.
  [[nodiscard]] std::string title() const;

  /// The ranks, their topology and their hardware. It must outlive the explanation.
  const CommunicatorInfo& group;
  /// The kind of collective.
  Pattern pattern;
  /// The size of the call's largest buffer.
  std::size_t bytes;
  /// The same size as a count of elements, which is what plans are made from.
  PayloadSize payload;
  /// The chosen algorithm, and the rule that chose it.
  AlgorithmChoice decision;
  /// The predicted time of the chosen algorithm.
  double seconds;
  /// The sends, receives and reductions that rank 0 would run.
  Plan plan;
  /// How the data would be cut into chunks, the pieces that are sent one at a time.
  Chunking chunking;
  std::vector<Alternative> alternatives;
};

/// Chooses an algorithm as a job would, but without any communication.
PlanExplanation explain(const CommunicatorInfo& group, CallKind collective, std::size_t bytes, DataType type);

void print_text(const PlanExplanation& explanation);
void print_json(const PlanExplanation& explanation);

}  // namespace troupe::cli
