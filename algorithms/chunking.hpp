// Applies a plan (one rank's list of steps for a collective; see plan.hpp) to a call of a given size. The
// steps refer only to numbered blocks of the buffer. This file decides how large the blocks are, cuts them
// into chunks, and walks through the steps chunk by chunk.
//
// The chunks form a pipeline. In each round, every step handles one chunk. A step with a `lag` starts that
// many rounds late, so that its input has time to arrive. A step's "turn" is the round minus its lag. With
// three chunks in a block:
//
//     round            0        1        2        3
//     send, lag 0      chunk 0  chunk 1  chunk 2
//     receive, lag 1            chunk 0  chunk 1  chunk 2
//
// A plan may deal a block's chunks out to several routes, called parts (`PlanLayout::parts`), each with its
// own steps. A double ring has two: even chunks go one way around, and odd chunks the other.
#pragma once

#include <algorithm>
#include <cstddef>

#include "algorithms/communicator_info.hpp"
#include "algorithms/count_range.hpp"
#include "algorithms/plan.hpp"

namespace troupe {

/// What happens to the result of a reduction's operator if its two operands are swapped.
enum class Commutativity : std::uint8_t {
  /// It has the same bits. This holds for all built-in operators.
  exact,
  /// It is equivalent, but may have other bits, as `std::max` gives for -0 and +0.
  mathematical,
  /// It is wrong, so the left operand must come from the lower ranks.
  none,
};

/// The size of a collective call's data.
struct PayloadSize {
  [[nodiscard]] bool is_ordered() const { return commutativity == Commutativity::none; }
  [[nodiscard]] PayloadSize with_count(std::size_t other) const {
    PayloadSize resized = *this;
    resized.count = other;
    return resized;
  }
  /// The size for which the cost model chooses this call's algorithm.
  [[nodiscard]] PayloadSize rounded() const { return with_count(size_class_of(count).first); }

  /// In elements: the whole buffer in a collective such as all_reduce, or the largest of the ranks' shares in
  /// one such as all_gather.
  std::size_t count = 0;
  /// If the operator needs whole items, such as a user's structs, each item counts as one element here.
  std::size_t element_bytes = 1;
  /// The size of one element of an unfinished reduction, which may be wider than `element_bytes`.
  std::size_t accumulator_bytes = 1;
  /// False in all_to_allv, gatherv and scatterv. The chunk size must then not depend on `count`, because the
  /// ranks would arrive at different sizes.
  bool same_count_on_all_ranks = true;
  /// For a reduction, whether the order of its operations can change the result (reduction_order.hpp).
  bool depends_on_order = true;
  Commutativity commutativity = Commutativity::exact;

  /// Describes a call of the collective `pattern` whose largest buffer has `bytes`, on a communicator of
  /// `ranks` ranks. It assumes that a reduction is a sum.
  static PayloadSize of_bytes(Pattern pattern, std::size_t bytes, DataType type, int ranks);
  /// The same for one of a pattern's collectives, whose ranks may not know each other's counts.
  static PayloadSize of_call(CallKind collective, std::size_t bytes, DataType type, int ranks);
};

/// How one call's buffers are cut. All sizes are in elements, and every rank computes the same chunk size.
struct Chunking {
  /// The size of block `index`.
  [[nodiscard]] std::size_t elements_in(int index) const {
    return std::min(block, total - std::min(index * block, total));
  }
  /// Whether a step has nothing to do for the chunk that starts `first` elements into a block of `elements`.
  /// An empty block still sends its first chunk, because the message's header describes the call and lets the
  /// receiver detect a mismatch. If the blocks are slices, block 0 is enough for that.
  [[nodiscard]] bool skips(int block_index, std::size_t first, std::size_t elements) const {
    return first >= elements && (first > 0 || (blocks_are_slices && block_index > 0));
  }

  /// The size of a full block. The last blocks may be shorter or empty. If the ranks' shares are unequal,
  /// this is the largest share.
  std::size_t block = 0;
  /// The size of all blocks together.
  std::size_t total = 0;
  /// The size of a full chunk. A block's last chunk may be shorter.
  std::size_t chunk = 1;
  /// How many turns each step takes. It is at least 1, so that ranks exchange messages and detect mismatched
  /// arguments even in an empty call.
  std::size_t turns = 1;
  /// True if the blocks are slices of one buffer, as in all_reduce, so all ranks know which are empty and can
  /// skip them. False if each block is one rank's share, as in all_gather.
  bool blocks_are_slices = true;
};

/// Picks the chunk size for a call, so that a chunk fits a link's fixed buffers and the chunks that a rank
/// relays fit its temporary memory. One chunk of every block and part comes to at most `max_turn_bytes`, if
/// chunks can be that small.
Chunking make_chunking(const PlanLayout& layout, Pattern pattern, const PayloadSize& payload,
                       const CommunicatorInfo& communicator, std::size_t max_turn_bytes = SIZE_MAX);

/// Blocks and chunks are multiples of this many elements, which is a cache line if the elements fill one.
inline std::size_t chunk_alignment(std::size_t element_bytes) {
  constexpr std::size_t cache_line = 64;
  return std::max<std::size_t>(cache_line / element_bytes, 1);
}

/// Returns the size of each of `shares` equal pieces that hold `count` elements, as a multiple of
/// `alignment`.
inline std::size_t share_of(std::size_t count, std::size_t shares, std::size_t alignment) {
  return (count + shares * alignment - 1) / (shares * alignment) * alignment;
}

/// Cuts a call into blocks, and each block into one chunk for each part. That is what `make_chunking` returns
/// if one turn is enough, and all ranks have the same count.
inline Chunking one_turn_chunking(const PlanLayout& layout, bool blocks_are_slices, std::size_t count,
                                  std::size_t alignment) {
  const std::size_t block = blocks_are_slices ? share_of(count, layout.blocks, alignment) : count;
  return {.block = block,
          .total = blocks_are_slices ? count : count * layout.blocks,
          .chunk = std::max(share_of(block, layout.parts, alignment), alignment),
          .blocks_are_slices = blocks_are_slices};
}

/// The chunk that a step handles in one turn: `count` elements, starting `first` elements into `block`.
struct ChunkRange {
  int block;
  std::size_t turn;
  std::size_t first;
  std::size_t count;
};

/// A resumable position in the execution of a plan: the round, and the step within it. The executor that runs
/// real calls and the simulators in analysis/ all use it, so they visit steps in the same order.
class PlanCursor {
 public:
  /// A cursor that covers only `count` turns from `first`. If the plan is pipelined, all ranks must cut the
  /// call at the same turns, since the cuts change the order of the frames.
  static PlanCursor of_turns(std::size_t first, std::size_t count) {
    PlanCursor cursor;
    cursor.round_ = cursor.first_turn_ = first;
    cursor.end_turn_ = first + count;
    return cursor;
  }

  /// Calls `run(step, range)` for each remaining step of each round, and returns true at the end of the plan.
  /// If `run` returns false, so does this, and the next call retries the same step. `elements_in(step)` must
  /// return the size of the step's block, which differs from `Chunking::elements_in` if the ranks' shares are
  /// unequal. A cursor serves one collective call.
  template <class BlockSize, class Run>
  bool advance(const Plan& plan, const Chunking& chunking, BlockSize elements_in, Run run) {
    const std::size_t end_turn = std::min(end_turn_, chunking.turns);
    for (; round_ < end_turn + plan.max_lag; ++round_, step_ = 0) {
      for (; step_ < plan.steps.size(); ++step_) {
        const Step& step = plan.steps[step_];
        const std::size_t turn = round_ - step.lag;
        if (round_ < first_turn_ + step.lag || turn >= end_turn) continue;
        const std::size_t elements = elements_in(step);
        const std::size_t first = (turn * plan.layout.parts + step.part) * chunking.chunk;
        if (chunking.skips(step.block, first, elements)) continue;
        if (!run(step, ChunkRange{step.block, turn, first, std::min(chunking.chunk, elements - first)}))
          return false;
      }
    }
    return true;
  }

 private:
  std::size_t round_ = 0;
  std::size_t step_ = 0;
  std::size_t first_turn_ = 0;
  std::size_t end_turn_ = SIZE_MAX;
};

}  // namespace troupe
