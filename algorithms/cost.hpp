// The cost model, with which the AlgorithmChooser predicts how long a collective takes with a given
// algorithm. It needs no formula for each algorithm, because it reads the algorithm's plans, which are the
// ranks' lists of steps (plan.hpp).
//
// A collective's buffer is cut into blocks, and each block into chunks. A chunk reaches its destination in a
// series of hops from rank to rank, and a turn moves one chunk of every block through all hops. The first
// turn takes the sum of its hops' times, where each hop lasts as long as its busiest rank or network port.
// Later turns are pipelined, so each adds only the time that the busiest rank or port works in one turn. Only
// sample ranks of at most two hosts are examined, so a prediction is quick for any number of ranks.
#pragma once

#include "algorithms/algorithm_spec.hpp"
#include "algorithms/chunking.hpp"

namespace troupe {

/// A time in seconds, as a linear function of a chunk's size in bytes.
struct LinearCost {
  [[nodiscard]] double at(double bytes) const { return fixed + bytes * per_byte; }

  double fixed = 0;
  double per_byte = 0;
};

/// The cost of one algorithm (`spec`) for one kind of collective (`pattern`) on one communicator. The
/// constructor does the analysis, after which `seconds` takes a few multiplications for any message size.
class Cost {
 public:
  /// `widening` is how many times wider than an element an unfinished reduction is: 2 for fp16 that is summed
  /// in float, and 1 for most types.
  Cost(const AlgorithmSpec& spec, Pattern pattern, std::size_t widening,
       const CommunicatorInfo& communicator);

  /// Returns the predicted time of one call of this size. `communicator` must be the one that was passed to
  /// the constructor.
  [[nodiscard]] double seconds(const PayloadSize& payload, const CommunicatorInfo& communicator) const;

  /// What all ranks' plans have in common.
  [[nodiscard]] const PlanLayout& layout() const { return layout_; }

 private:
  Pattern pattern_;
  PlanLayout layout_;
  LinearCost first_turn_;
  LinearCost later_turn_;
  /// True if the number of turns in flight is limited by the rank, and not by each channel's credits.
  bool has_long_pipeline_ = false;
};

/// The processor time, in seconds, that a rank spends copying or reducing each byte of a step's chunk.
/// `widening` is as for Cost.
double work_per_byte(const Plan& plan, const Step& step, double widening, const Platform& platform);

}  // namespace troupe
