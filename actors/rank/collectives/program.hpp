#pragma once

#include <functional>

#include "actors/rank/collectives/resolved_plan.hpp"
#include "platform/kernels/kernels.hpp"

namespace troupe {

/// A plan, fitted to a call's count and type.
struct Program {
  [[nodiscard]] std::size_t offset(const Buffer& buffer, const ChunkRange& slice) const {
    std::size_t start = 0;
    if (!buffer.single)
      start = buffer.offsets != nullptr ? buffer.offsets[slice.block] : slice.block * chunking.block;
    return (start + slice.first) * element_bytes;
  }
  [[nodiscard]] std::byte* address(const Buffer& buffer, const ChunkRange& slice) const {
    return buffer.data + offset(buffer, slice);
  }
  /// Whether a chunk of the input stays as it is until the peer has had it.
  [[nodiscard]] bool may_lend_input(const Call& call) const {
    const std::less<> before;
    return plan->allows_in_place_zero_copy ||
           !before(call.input.data, call.output.data + call.output.bytes) ||
           !before(call.output.data, call.input.data + call.input.bytes);
  }
  /// Of one chunk in scratch space.
  [[nodiscard]] std::size_t cell_bytes() const {
    return chunking.chunk * std::max(element_bytes, reduction.accumulator_bytes);
  }

  const Plan* plan = nullptr;
  Chunking chunking{};
  std::size_t element_bytes = 1;
  kernels::Reduction reduction{};
  /// The output is too large to stay in the cache, and is not read again.
  bool streaming = false;
  /// The whole run, if it is short and the same for every call. Otherwise empty.
  std::span<const ResolvedStep> steps{};
};

}  // namespace troupe
