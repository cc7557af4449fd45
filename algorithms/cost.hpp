// The cost model, which predicts how long a collective takes with a given algorithm. It needs no formula for
// each algorithm, because it reads the algorithm's plans.
//
// A collective's data is cut into chunks, which are pipelined through the plan's hops. A turn moves one chunk
// of every block. The first turn takes the sum of its hops' times, where each hop lasts as long as its
// busiest rank or network port. Each later turn overlaps with the one before, and adds only the time of the
// busiest rank or port over all hops. Only sample ranks of at most two hosts are examined, so a prediction is
// quick for any number of ranks.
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

/// The cost of one algorithm for one kind of collective in one group. The constructor does the analysis,
/// after which `seconds` takes a few multiplications for any message size.
class Cost {
 public:
  /// `widening` is the size of a partial result's element divided by that of an input element. It is above 1
  /// for types that are accumulated in a wider type.
  Cost(const AlgorithmSpec& spec, Pattern pattern, std::size_t widening, const Group& group);

  /// `group` must be the one that was passed to the constructor.
  [[nodiscard]] double seconds(const PayloadSize& payload, const Group& group) const;

 private:
  Pattern pattern_;
  PlanLayout layout_;
  LinearCost first_turn_;
  LinearCost later_turn_;
};

/// The processor time, in seconds, that a rank spends copying or reducing each byte of a step's chunk.
double work_per_byte(const Plan& plan, const Step& step, double widening, const Platform& platform);

}  // namespace troupe
