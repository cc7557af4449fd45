// Fits a plan to a call: how its buffers are cut into blocks and chunks, and the order in which steps meet
// them.
#pragma once

#include <algorithm>
#include <cstddef>

#include "algorithms/group.hpp"
#include "algorithms/plan.hpp"

namespace troupe {

/// How much a call moves.
struct PayloadSize {
  /// Elements in the vector, or in the largest part.
  std::size_t count = 0;
  std::size_t element_bytes = 1;
  /// Of an unfinished reduction.
  std::size_t accumulator_bytes = 1;
  /// False in all_to_allv, where each rank has its own idea of the largest part.
  bool agreed = true;

  /// From the size of the call's largest buffer.
  static PayloadSize of_bytes(Pattern pattern, std::size_t bytes, DataType type, int ranks);
};

/// All sizes are in elements. Every rank gets the same chunk size.
struct Chunking {
  [[nodiscard]] std::size_t elements_in(int index) const {
    return std::min(block, total - std::min(index * block, total));
  }

  /// Of each block but the last ones, which `total` may cut short; for unequal parts, of the largest.
  std::size_t block = 0;
  std::size_t total = 0;
  std::size_t chunk = 1;
  /// How often each step runs. At least once, so that an empty call still compares signatures.
  std::size_t turns = 1;
  /// Blocks are slices of one vector, so all ranks know which are empty.
  bool one_vector = true;
};

Chunking make_chunking(const PlanLayout& layout, Pattern pattern, const PayloadSize& payload,
                       const Group& group);

/// A step's work in one round.
struct ChunkRange {
  int block;
  std::size_t turn;
  std::size_t first;
  std::size_t count;
};

/// A place in a plan's run. The executor, the verifier and the timeline all walk plans with it.
class PlanCursor {
 public:
  /// Calls `run(step, slice)` until that gives false, or the plan ends and this gives true.
  /// `elements_in(step)` is the size of the step's block.
  template <class Extent, class Run>
  bool advance(const Plan& plan, const Chunking& chunking, Extent elements_in, Run run) {
    for (; round_ < chunking.turns + plan.max_lag; ++round_, step_ = 0) {
      for (; step_ < plan.steps.size(); ++step_) {
        const Step& step = plan.steps[step_];
        const std::size_t turn = round_ - step.lag;
        if (turn >= chunking.turns) continue;
        const std::size_t elements = elements_in(step);
        const std::size_t first = (turn * plan.layout.parts + step.part) * chunking.chunk;
        // An empty call or part still has a first chunk, which carries the signature.
        if (first >= elements && (first > 0 || (chunking.one_vector && step.block > 0))) continue;
        if (!run(step, ChunkRange{step.block, turn, first, std::min(chunking.chunk, elements - first)}))
          return false;
      }
    }
    return true;
  }

 private:
  std::size_t round_ = 0;
  std::size_t step_ = 0;
};

}  // namespace troupe
