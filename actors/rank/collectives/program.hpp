// A program is what the Executor (executor.hpp) runs for a collective or a large message. It adds sizes and
// arithmetic to a plan, which is one rank's list of copy and reduce steps.
//
// A plan sees a buffer as numbered blocks, usually one for each rank, and knows no sizes. Each block is cut
// into chunks, and a step handles one chunk at a time. A ChunkRange names a block and a run of its elements.
#pragma once

#include <functional>

#include "actors/rank/collectives/resolved_plan.hpp"
#include "platform/kernels/kernels.hpp"

namespace troupe {

/// A plan together with the chunk sizes and the reduction kernel for a call's count and type. It holds no
/// buffer addresses, so repeated calls can share it. It does not own `plan` or `steps`.
struct Program {
  /// The chunk's offset in the buffer, in bytes. A `single` buffer holds just one block, and `offsets` gives
  /// the starts of blocks that are not equal and contiguous.
  [[nodiscard]] std::size_t offset(const CallBuffer& buffer, const ChunkRange& range) const {
    std::size_t start = 0;
    if (!buffer.single)
      start = buffer.offsets != nullptr ? buffer.offsets[range.block] : range.block * chunking.block;
    return (start + range.first) * element_bytes;
  }
  [[nodiscard]] std::byte* address(const CallBuffer& buffer, const ChunkRange& range) const {
    return buffer.data + offset(buffer, range);
  }
  /// Whether a peer or a link may read the call's input directly, and so later than the step that sends it.
  /// That is safe if the input and output do not overlap, or if the plan never overwrites a chunk that may
  /// still be being read.
  [[nodiscard]] bool may_lend_input(const Call& call) const {
    const std::less<> before;
    // The size of a strided output does not show how far it reaches.
    if (call.output.layout != nullptr) return plan->allows_in_place_zero_copy;
    return plan->allows_in_place_zero_copy ||
           !before(call.input.data, call.output.data + call.output.bytes) ||
           !before(call.output.data, call.input.data + call.input.bytes);
  }
  /// The size of a cell, which holds one chunk in the executor's scratch space. Partial sums there may be
  /// wider than the call's elements, such as fp32 for fp16.
  [[nodiscard]] std::size_t cell_bytes() const {
    return chunking.chunk * std::max(element_bytes, reduction.accumulator_bytes);
  }
  [[nodiscard]] std::size_t scratch_bytes() const { return plan->scratch_cells * cell_bytes(); }

  const Plan* plan = nullptr;
  /// The sizes of a block and of a chunk, in elements.
  Chunking chunking{};
  /// The size of an item instead, if the operator needs whole items (`Call::unit_bytes`).
  std::size_t element_bytes = 1;
  /// For a user-defined operator, `run` is null, because the function belongs to the call.
  kernels::Reduction reduction{};
  /// Write the output with non-temporal stores, because it is too large for the cache and is not read again.
  bool streaming = false;
  /// All the steps for all chunks, with their peers and offsets worked out, if they are few and the same for
  /// every call. Otherwise this is empty, and the executor works them out as it goes.
  std::span<const ResolvedStep> steps{};
};

}  // namespace troupe
