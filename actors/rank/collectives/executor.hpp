// Runs one rank's plan for a call: the loop that copies, reduces, sends and receives the data.
//
// A plan is a list of steps. Each step combines its sources into its sinks for one chunk of data, and a
// source or sink is the call's input, its output, scratch space or a peer. Data from a peer is read in place
// from the slot (a fixed buffer of the channel) where it arrived, and data for a peer is written straight
// into a slot.
#pragma once

#include <vector>

#include "actors/rank/collectives/zero_copy.hpp"
#include "platform/os/memory.hpp"

namespace troupe {

/// Runs one call at a time, for a collective or for a large message. It never blocks: when a step lacks an
/// incoming frame, or the credit to send one, the executor "stalls", and the owner calls `advance` again
/// later.
class Executor {
 public:
  Executor(Ports& ports, Lane lane) : ports_(ports), lane_(lane) {}

  /// Prepares to run `program` on the call's buffers. Outgoing frames carry `signature`, and only incoming
  /// frames with that signature are read. The program must outlive the run, and a port must exist for each of
  /// its peers. `zero_copy` may be null; if not, its own `begin` must have been called.
  void begin(const Call& call, const Program& program, const Signature& signature,
             ZeroCopy* zero_copy = nullptr);

  /// Runs as many steps as possible, and returns true when the plan has finished. On the collective lane,
  /// ports may still refer to the call's buffers then, so the owner must call Port::reclaim before it ends
  /// the call.
  [[gnu::flatten, gnu::noinline]] bool advance();

  /// The peer on which the executor last stalled, or -1.
  [[nodiscard]] int awaited_peer() const { return stalled_on_ != nullptr ? stalled_on_->peer() : -1; }

  /// The port that the plan waits for. This and the next two are valid after `advance` has returned false.
  [[nodiscard]] Port& stalled_on() const { return *stalled_on_; }
  /// Whether that port has a frame, but not the one that is due, whose signature would be `expected()`.
  [[nodiscard]] bool has_unexpected_frame() const { return has_unexpected_frame_; }
  [[nodiscard]] const Signature& expected() const { return signature_; }

 private:
  [[gnu::noinline]] void reserve_buffers();
  [[gnu::flatten, gnu::noinline]] bool advance_with_extras();
  /// `extras` compiles in the tests for zero copy and tracing, which a plain small call is faster without.
  template <bool extras>
  bool run_steps();
  template <bool extras>
  bool run(const ResolvedStep& step);
  /// Fills `sources_` with the step's addresses. Returns false if it stalled.
  bool find_sources(const ResolvedStep& step);
  /// Returns the chunk's address if the port's next frame says that it lies in a window, and otherwise null.
  [[gnu::noinline]] const std::byte* find_in_window(const ResolvedOperand& source, const ChunkRange& range);
  /// Fills `sinks_`, and returns the end of the filled part, or null if it stalled. With `routed`, ZeroCopy
  /// chooses how the chunk reaches each peer.
  kernels::Sink* find_sinks(const ResolvedStep& step, bool routed);
  /// Lets the link send the chunk from the caller's buffer. Returns false if it must be copied to a slot.
  [[gnu::noinline]] bool lend(Port& port, const ResolvedStep& step);
  bool find_route(const ResolvedStep& step, const ResolvedOperand& sink);
  [[gnu::noinline]] void add_policy_sink(StorePolicy& policy, kernels::Sink& sink);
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

  /// The resolved steps that have yet to run, and whether the plan ends with them.
  std::span<const ResolvedStep> pending_steps_;
  bool is_last_batch_ = false;
  /// Resolves the steps in batches, for a program that has no cached steps.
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
  /// If the step's sinks in shared memory allow a choice of cached or streaming stores, the first such peer's
  /// policy chooses for all of them. `policy_sinks_` points to them in `sinks_`.
  StorePolicy* policy_ = nullptr;
  std::vector<kernels::Sink*> policy_sinks_;
};

}  // namespace troupe
