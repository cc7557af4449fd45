// A program is what the Executor runs. It joins a plan, whose steps name numbered blocks of data but no
// sizes, to the sizes and the arithmetic of one kind of call.
#pragma once

#include <functional>

#include "actors/rank/collectives/resolved_plan.hpp"
#include "platform/kernels/kernels.hpp"

namespace troupe {

/// A plan together with the chunk sizes and the reduction kernel for a call's count and type. It holds no
/// buffer addresses, so repeated calls can share it. It does not own `plan` or `steps`.
struct Program {
  /// The chunk's offset in the buffer, in bytes.
  [[nodiscard]] std::size_t offset(const Buffer& buffer, const ChunkRange& range) const {
    std::size_t start = 0;
    if (!buffer.single)
      start = buffer.offsets != nullptr ? buffer.offsets[range.block] : range.block * chunking.block;
    return (start + range.first) * element_bytes;
  }
  [[nodiscard]] std::byte* address(const Buffer& buffer, const ChunkRange& range) const {
    return buffer.data + offset(buffer, range);
  }
  /// Whether a peer may read the input in place: either the input and output do not overlap, or the plan
  /// never overwrites a chunk that a peer may still be reading.
  [[nodiscard]] bool may_lend_input(const Call& call) const {
    const std::less<> before;
    return plan->allows_in_place_zero_copy ||
           !before(call.input.data, call.output.data + call.output.bytes) ||
           !before(call.output.data, call.input.data + call.input.bytes);
  }
  /// The size of one chunk in scratch space, where elements may be wider than in the call's buffers.
  [[nodiscard]] std::size_t cell_bytes() const {
    return chunking.chunk * std::max(element_bytes, reduction.accumulator_bytes);
  }

  const Plan* plan = nullptr;
  Chunking chunking{};
  std::size_t element_bytes = 1;
  kernels::Reduction reduction{};
  /// Write the output with non-temporal stores, because it is too large for the cache and is not read again.
  bool streaming = false;
  /// Every step of the run, already resolved, if the run is short and the same for every call. Otherwise this
  /// is empty, and the executor resolves the steps as it goes.
  std::span<const ResolvedStep> steps{};
};

}  // namespace troupe
