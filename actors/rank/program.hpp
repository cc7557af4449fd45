#pragma once

#include "algorithms/schedule.hpp"
#include "messages/call.hpp"
#include "platform/kernels/kernels.hpp"

namespace troupe {

/// A plan, fitted to a call's count and type.
struct Program {
  [[nodiscard]] std::byte* address(const Buffer& buffer, const Slice& slice) const {
    std::size_t start = 0;
    if (!buffer.single)
      start = buffer.offsets != nullptr ? buffer.offsets[slice.block] : slice.block * schedule.block;
    return buffer.data + (start + slice.first) * element_bytes;
  }

  const Plan* plan = nullptr;
  Schedule schedule{};
  std::size_t element_bytes = 1;
  kernels::Reduction reduction{};
  /// The output is too large to stay in the cache, and is not read again.
  bool streaming = false;
};

}  // namespace troupe
