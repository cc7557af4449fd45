// Predicts a collective's time from its plans.
//
// The first chunk of every block takes all the hops one after another, each as long as its busiest rank or
// port. Each further turn adds what the busiest rank or port has to do in one round. The plans of two hosts
// stand for all, so a prediction is quick for any number of ranks, and a new size costs a few
// multiplications.
#pragma once

#include "algorithms/algorithm_spec.hpp"
#include "algorithms/chunking.hpp"

namespace troupe {

/// Seconds, as a function of the bytes in a chunk.
struct LinearCost {
  [[nodiscard]] double at(double bytes) const { return fixed + bytes * per_byte; }

  double fixed = 0;
  double per_byte = 0;
};

class Cost {
 public:
  /// `widening` is how many times larger an accumulator is than an element.
  Cost(const AlgorithmSpec& spec, Pattern pattern, std::size_t widening, const Group& group);

  [[nodiscard]] double seconds(const PayloadSize& payload, const Group& group) const;

 private:
  Pattern pattern_;
  PlanLayout layout_;
  LinearCost first_turn_;
  LinearCost later_turn_;
};

/// A rank's own time for each byte of a step's chunk.
double work_per_byte(const Plan& plan, const Step& step, double widening, const Platform& platform);

}  // namespace troupe
