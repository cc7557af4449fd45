// Runs one rank's plan for a call: the loop that copies, reduces, sends and receives the data. Collectives
// and Messenger use it, on the event loop.
//
// A plan is a list of steps. Each step combines its sources into its sinks (destinations) for one chunk of
// data. A source or sink is the call's input, its output, scratch space or a peer.
//
// A Port is the connection to one peer, and carries each chunk as a frame in one of its slots (fixed
// buffers). A step reads a peer's data in the slot where it arrived, and writes data for a peer straight into
// a free slot. Large chunks can bypass the slots if they lie in a window, which is memory that peers can
// access directly (zero_copy.hpp).
#pragma once

#include <vector>

#include "actors/rank/collectives/zero_copy.hpp"
#include "platform/os/memory.hpp"

namespace troupe {

/// Runs one call at a time, for a collective or for a large message. It never blocks: when a step lacks an
/// incoming frame or a free outgoing slot, the executor "stalls", and its owner calls `advance` again when
/// that port has news.
class Executor {
 public:
  /// `lane` says which of the connections to each peer to use: the one for collectives, or for messages.
  Executor(Ports& ports, Lane lane) : ports_(ports), lane_(lane) {}

  /// Prepares to run `program` (a plan with sizes and a reduction) on the call's buffers. Outgoing frames
  /// carry `signature`, which identifies the call, and only incoming frames with that signature are read. The
  /// call and the program must outlive the run, and a port must exist for each of the plan's peers.
  /// `zero_copy` may be null; if not, ZeroCopy::begin must have been called.
  void begin(const Call& call, const Program& program, const Signature& signature,
             ZeroCopy* zero_copy = nullptr);

  /// Runs as many steps as possible, and returns true when the plan has finished. For a collective, a link
  /// may then still be sending from the call's buffers, so the owner must call Port::reclaim on the ports
  /// before it gives those buffers back to the program.
  [[gnu::flatten, gnu::noinline]] bool advance();

  /// The peer on which the executor last stalled, or -1.
  [[nodiscard]] int awaited_peer() const { return stalled_on_ != nullptr ? stalled_on_->peer() : -1; }

  /// The port that the plan waits for. Valid only after `advance` has returned false.
  [[nodiscard]] Port& stalled_on() const { return *stalled_on_; }
  /// Whether `stalled_on` has a frame, but not the one that is due. That suggests mismatched calls.
  [[nodiscard]] bool has_unexpected_frame() const { return has_unexpected_frame_; }
  /// The signature of the frame that is due.
  [[nodiscard]] const Signature& expected() const { return signature_; }

 private:
  [[gnu::noinline]] void reserve_buffers();
  /// The general form of `advance`, for a call that uses zero copy, is traced, or is not resolved in advance
  /// (see `pending_steps_`).
  [[gnu::flatten, gnu::noinline]] bool advance_with_extras();
  /// `extras` compiles in the tests for zero copy and tracing, which a plain small call is faster without.
  template <bool extras>
  bool run_steps();
  /// Runs one step in full. Returns false if it stalled, in which case it is run again from the start.
  template <bool extras>
  bool run(const ResolvedStep& step);
  /// Fills `sources_` with the step's addresses. Returns false if it stalled.
  bool find_sources(const ResolvedStep& step);
  /// Returns the chunk's address if the port's next frame says that it lies in a window, and otherwise null.
  [[gnu::noinline]] const std::byte* find_in_window(const ResolvedOperand& source, const ChunkRange& range);
  /// Fills `sinks_`, and returns the end of the filled part, or null if it stalled. `routed` is set for a
  /// large chunk of a zero-copy call: ZeroCopy then chooses a Route to each peer, which may bypass the slot.
  kernels::Sink* find_sinks(const ResolvedStep& step, bool routed);
  /// Lets the link send the chunk straight from the call's buffer, as TCP can, without a window. Returns
  /// false if it must be copied to a slot.
  [[gnu::noinline]] bool lend(Port& port, const ResolvedStep& step);
  /// Appends to `routes_` the way in which the chunk reaches this sink's peer. Returns false if that is not
  /// known yet.
  bool find_route(const ResolvedStep& step, const ResolvedOperand& sink);
  [[gnu::noinline]] void add_policy_sink(StorePolicy& policy, kernels::Sink& sink);
  /// Like `compute`, with the kind of stores that `policy_` chooses. Times the step if the policy asks for
  /// it.
  [[gnu::noinline]] void compute_by_policy(const ResolvedStep& step, std::span<const kernels::Sink> sinks);
  void compute(const ResolvedStep& step, std::span<const kernels::Sink> sinks) const;
  void send(const ResolvedStep& step, bool routed);
  [[nodiscard]] std::byte* address(const ResolvedOperand& target) const {
    return places_[static_cast<std::size_t>(target.operand.place)] + target.bytes;
  }
  /// Records why the plan cannot go on, and returns false.
  bool stall(Port& port, bool unexpected_frame);

  Ports& ports_;
  Lane lane_;
  const Call* call_ = nullptr;
  const Program* program_ = nullptr;
  Signature signature_;
  ZeroCopy* zero_copy_ = nullptr;
  /// The addresses of the input, the output and the scratch space, indexed by Place.
  std::array<std::byte*, 3> places_{};

  /// The steps that have yet to run, "resolved": with their ports and offsets worked out. A short call's
  /// program has all its steps resolved in advance. Any other call is resolved here, one batch at a time.
  std::span<const ResolvedStep> pending_steps_;
  /// The plan ends with `pending_steps_`.
  bool is_last_batch_ = false;
  /// The storage for a batch that was resolved here. `cursor_` is where the next batch starts.
  ResolvedPlan resolved_;
  PlanCursor cursor_;
  Port* stalled_on_ = nullptr;
  bool has_unexpected_frame_ = false;

  Mapping scratch_;
  /// The size of `sources_` and `sinks_`.
  int max_operands_ = 0;
  std::vector<kernels::Source> sources_;
  std::vector<kernels::Sink> sinks_;
  /// In a routed step, the route to each sink that is a peer.
  std::vector<ZeroCopy::Route> routes_;
  /// Chooses between ordinary and non-temporal stores for the step's slots in shared memory, or is null if
  /// there is no choice. With several such slots, the first peer's policy chooses for all. `policy_sinks_`
  /// points to those slots' entries in `sinks_`.
  StorePolicy* policy_ = nullptr;
  std::vector<kernels::Sink*> policy_sinks_;
};

}  // namespace troupe
