// Applies a plan to a call of a given size. A plan's steps refer only to numbered blocks; this file decides
// how large the blocks are, cuts them into chunks, and walks through the steps chunk by chunk.
#pragma once

#include <algorithm>
#include <cstddef>

#include "algorithms/group.hpp"
#include "algorithms/plan.hpp"

namespace troupe {

/// The size of a collective call's data.
struct PayloadSize {
  /// The number of elements in the vector or, if each rank has its own part, in the largest part.
  std::size_t count = 0;
  std::size_t element_bytes = 1;
  /// The size of one element of an unfinished reduction, which may be wider than `element_bytes`.
  std::size_t accumulator_bytes = 1;
  /// True if all ranks have the same `count`. In all_to_allv they do not, so the chunk size must not be
  /// fitted to it.
  bool agreed = true;

  /// `bytes` is the size of the call's largest buffer. A reduction is assumed to be a sum.
  static PayloadSize of_bytes(Pattern pattern, std::size_t bytes, DataType type, int ranks);
};

/// How one call's buffers are cut. All sizes are in elements, and every rank computes the same chunk size.
struct Chunking {
  /// The size of block `index`.
  [[nodiscard]] std::size_t elements_in(int index) const {
    return std::min(block, total - std::min(index * block, total));
  }

  /// The size of a block. The last blocks may be shorter or empty, since all blocks add up to `total`. If the
  /// ranks' parts are unequal, this is the largest.
  std::size_t block = 0;
  std::size_t total = 0;
  std::size_t chunk = 1;
  /// How many times each step runs. It is at least 1, so that ranks exchange frames and detect mismatched
  /// arguments even in an empty call.
  std::size_t turns = 1;
  /// The blocks are slices of one vector, so all ranks know which are empty and can skip them.
  bool one_vector = true;
};

/// Picks the chunk size for a call, within the limits of channel slots and scratch space. `group` describes
/// the communicator.
Chunking make_chunking(const PlanLayout& layout, Pattern pattern, const PayloadSize& payload,
                       const Group& group);

/// The chunk that a step handles on its `turn`th run: `count` elements, starting `first` elements into
/// `block`.
struct ChunkRange {
  int block;
  std::size_t turn;
  std::size_t first;
  std::size_t count;
};

/// A resumable position in the execution of a plan: the round, and the step within it. The executor, the
/// verifier and the timeline all use it, so they visit steps in the same order.
class PlanCursor {
 public:
  /// Calls `run(step, range)` for each remaining step of each round, and returns true at the end of the plan.
  /// If `run` returns false, so does this, and the next call retries the same step. `elements_in(step)` must
  /// return the size of the step's block.
  template <class Extent, class Run>
  bool advance(const Plan& plan, const Chunking& chunking, Extent elements_in, Run run) {
    for (; round_ < chunking.turns + plan.max_lag; ++round_, step_ = 0) {
      for (; step_ < plan.steps.size(); ++step_) {
        const Step& step = plan.steps[step_];
        const std::size_t turn = round_ - step.lag;
        if (turn >= chunking.turns) continue;
        const std::size_t elements = elements_in(step);
        const std::size_t first = (turn * plan.layout.parts + step.part) * chunking.chunk;
        // Skip chunks beyond the end of the block. An empty call or part still sends its first chunk, because
        // that frame carries the call's signature.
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
