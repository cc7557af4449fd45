// Runs a step of a plan (executor.hpp) whose call has a strided input or output. Plans address such a buffer
// as if it were packed, so the step packs the chunk that it reads and unpacks the one that it writes.
#pragma once

#include <span>
#include <vector>

#include "actors/rank/collectives/resolved_plan.hpp"
#include "platform/kernels/kernels.hpp"

namespace troupe {

/// Lives on the stack while one step runs. `sources` has an entry for each of the step's sources.
/// `output_sink` is the entry of `sinks` for the call's output, or null.
class StridedStep {
 public:
  StridedStep(const Call& call, const ResolvedStep& step, std::span<kernels::Source> sources,
              std::span<kernels::Sink> sinks, kernels::Sink* output_sink);

  /// Runs the whole step, if it is a copy that needs no temporary buffer. Otherwise returns false.
  bool copy_directly();
  /// Points the strided sources and the strided sink at temporary buffers in `chunks`, and fills those of the
  /// sources.
  void pack(std::vector<std::byte>& chunks);
  /// Stores the result in the call's output, after the step has been computed.
  void unpack();

 private:
  /// Returns the call's buffer that the operand names, or null if there is none or it is contiguous.
  [[nodiscard]] const CallBuffer* strided_buffer(const ResolvedOperand& operand) const;

  const Call& call_;
  const ResolvedStep& step_;
  std::span<kernels::Source> sources_;
  std::span<kernels::Sink> sinks_;
  /// Null unless the step writes to a strided output. `sink_offset_` is then the chunk's packed offset.
  kernels::Sink* strided_sink_ = nullptr;
  std::size_t sink_offset_ = 0;
};

}  // namespace troupe
