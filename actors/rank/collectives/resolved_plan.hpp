// A stretch of a program's run, worked out as far as it can be without the buffers' addresses. A short
// program keeps its whole run in one, so that a repeated call only looks at ports and moves bytes.
#pragma once

#include <span>
#include <vector>

#include "algorithms/chunking.hpp"
#include "messages/call.hpp"

namespace troupe {

class Port;
struct Program;

/// An operand, for one chunk.
struct ResolvedOperand {
  /// Null unless the place is a peer.
  Port* port;
  /// For a peer, the frame's bytes. Otherwise the chunk's offset in its place.
  std::size_t bytes;
  Operand operand;
  bool streaming;
};

/// A step, for one chunk.
struct ResolvedStep {
  std::span<const ResolvedOperand> sources;
  std::span<const ResolvedOperand> sinks;
  /// Of the chunk's elements.
  std::size_t bytes;
  /// It needs no arithmetic.
  bool copies;
  /// It copies enough from one of the call's buffers for a link to take it from there.
  bool lendable;
  bool receives;
  bool sends;
  const Step* plan_step;
  ChunkRange slice;
  /// In the step's whole block.
  std::size_t elements;
};

class ResolvedPlan {
 public:
  ResolvedPlan() = default;
  ResolvedPlan(const ResolvedPlan&) = delete;
  ResolvedPlan& operator=(const ResolvedPlan&) = delete;

  /// Replaces the legs with the next ones from `cursor`. True if the run ends with them. `ports` has one for
  /// each peer of the plan.
  [[gnu::noinline]] bool fill(PlanCursor& cursor, const Program& program, const Call& call,
                              std::span<Port* const> ports);

  [[nodiscard]] std::span<const ResolvedStep> steps() const { return steps_; }

 private:
  std::vector<ResolvedStep> steps_;
  std::vector<ResolvedOperand> operands_;
};

}  // namespace troupe
