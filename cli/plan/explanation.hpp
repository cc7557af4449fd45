// What `troupe plan` has to say about one call.
#pragma once

#include <string>
#include <vector>

#include "algorithms/chooser.hpp"

namespace troupe::cli {

struct PlanExplanation {
  struct Alternative {
    std::string algorithm;
    /// Empty if it does not fit.
    std::optional<double> seconds;
    /// Why it was passed over; empty for the choice itself.
    std::string reason;
  };

  /// Such as "all_reduce of 1 GiB on 32 ranks (4x8, mesh)".
  [[nodiscard]] std::string title() const;

  const Group& group;
  Pattern pattern;
  std::size_t bytes;
  PayloadSize payload;
  AlgorithmChoice decision;
  double seconds;
  /// Rank 0's.
  Plan plan;
  Chunking chunking;
  std::vector<Alternative> alternatives;
};

PlanExplanation explain(const Group& group, Pattern pattern, std::size_t bytes, DataType type);

void print_text(const PlanExplanation& explanation);
void print_json(const PlanExplanation& explanation);

}  // namespace troupe::cli
