// A plan's steps, made ready for the Executor to run. A plan is one rank's list of steps for a collective. It
// names peers and blocks (parts of the buffer) by number, and is repeated for each chunk of a block.
//
// Resolving a plan unrolls that repetition, and works out each step's offsets, sizes and ports (connections
// to peers). Only the buffers' addresses are left open, so repeated calls can reuse the result.
#pragma once

#include <span>
#include <vector>

#include "algorithms/chunking.hpp"
#include "messages/call.hpp"

namespace troupe {

class Port;
struct Program;

/// One source or sink (destination) of a step, for one chunk.
struct ResolvedOperand {
  /// The port to the peer, or null if the operand is in local memory (the input, output or scratch space).
  Port* port;
  /// For a peer, the size of the data that is sent or received. For local memory, not a size but the chunk's
  /// offset in its buffer.
  std::size_t bytes;
  /// The plan's own description, which says which buffer or peer this is.
  Operand operand;
  /// Write this sink with non-temporal stores.
  bool streaming;
};

/// One step of the plan, for one chunk. It reduces or copies its sources into all of its sinks.
struct ResolvedStep {
  std::span<const ResolvedOperand> sources;
  std::span<const ResolvedOperand> sinks;
  /// The chunk's size, with elements as wide as in the call's buffers.
  std::size_t bytes;
  /// The step is a plain copy, with no reduction or conversion.
  bool copies;
  /// The step is a large copy from the call's input or output, so a link may send straight from there.
  bool lendable;
  /// The step is a large copy from a peer to one place in local memory, so a link may receive straight there.
  bool placeable;
  /// Some source is a peer.
  bool receives;
  /// Some sink is a peer.
  bool sends;
  /// The step in the plan that this was made from.
  const Step* plan_step;
  /// The chunk: its block, and its elements within that block.
  ChunkRange range;
  /// The number of elements in the whole block that the chunk is part of.
  std::size_t elements;
};

/// A batch of consecutive resolved steps, small enough to stay in the CPU's cache. A short call fits in one
/// batch, and a long one refills it many times.
class ResolvedPlan {
 public:
  ResolvedPlan() = default;
  ResolvedPlan(const ResolvedPlan&) = delete;
  ResolvedPlan& operator=(const ResolvedPlan&) = delete;

  /// Replaces the batch with the steps that follow `cursor`, and moves the cursor past them. Returns true if
  /// the plan ends with this batch. `program` has the plan and the chunk sizes, and `call` has the layout of
  /// the blocks in its buffers. `ports` is indexed by rank, and must have a port for each peer that the plan
  /// names.
  [[gnu::noinline]] bool fill(PlanCursor& cursor, const Program& program, const Call& call,
                              std::span<Port* const> ports);

  /// Makes this a model for `fill_from`: every step of the program's plan, with sizes that mean nothing.
  /// Returns false if the plan is too long for one batch. The call's blocks must be equal and contiguous.
  bool fill_as_model(Program program, const Call& call, std::span<Port* const> ports);
  /// Returns the steps that `fill` would make, several times as fast, for a program of one turn. The program
  /// and the call may differ from those of `model` only in their sizes. `steps` is not valid afterwards.
  std::span<const ResolvedStep> fill_from(const ResolvedPlan& model, const Program& program,
                                          const Call& call);

  [[nodiscard]] std::span<const ResolvedStep> steps() const { return steps_; }

 private:
  std::vector<ResolvedStep> steps_;
  std::vector<ResolvedOperand> operands_;
};

}  // namespace troupe
