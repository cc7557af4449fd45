// Runs one rank's plan for a call: the loop that copies, reduces, sends and receives the data. Collectives,
// TurnScheduler and Messenger use it, on the event loop.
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

#include "actors/rank/collectives/frame_sorter.hpp"
#include "actors/rank/collectives/zero_copy.hpp"
#include "platform/os/memory.hpp"

namespace troupe {

/// Runs one collective, one turn of a collective, or one large message at a time. It never blocks: when a
/// step lacks an incoming frame or a free outgoing slot, the executor "stalls", and its owner calls `advance`
/// again when that port has news.
class Executor {
 public:
  /// `lane` says which of the connections to each peer to use: the one for collectives, or for messages. An
  /// executor that has a `sorter` runs only turns, and takes its frames from there.
  Executor(Ports& ports, Lane lane, FrameSorter* sorter = nullptr)
      : ports_(ports), lane_(lane), sorter_(sorter) {}

  /// Prepares to run `program` (a plan with sizes and a reduction) on the call's buffers. Outgoing frames
  /// carry `signature`, which identifies the call, and only incoming frames with that signature are read. The
  /// call and the program must outlive the run, and a port must exist for each of the plan's peers.
  /// `zero_copy` may be null; if not, ZeroCopy::begin must have been called.
  void begin(const Call& call, const Program& program, const Signature& signature,
             ZeroCopy* zero_copy = nullptr);

  /// Like `begin`, for one turn of a plan that is not pipelined (turn_scheduler.hpp). `scratch` must have
  /// `program.scratch_bytes()`, and the program may have resolved steps only if it has one turn.
  void begin_turn(const Call& call, const Program& program, const Signature& signature, std::size_t turn,
                  std::byte* scratch);

  /// Like `begin`, for `count` turns from `first`. The program must not have resolved steps.
  void begin_turns(const Call& call, const Program& program, const Signature& signature, std::size_t first,
                   std::size_t count);

  /// Runs as many steps as possible, and returns true when the plan has finished. A link may then still be
  /// sending from the call's buffers, so the owner must call Port::reclaim on the ports before it gives those
  /// buffers back to the program. It must also do so if it gives up on the call, because a link may be
  /// receiving into them.
  bool advance() {
    if (path_ == Path::small) return advance_with_small_steps();
    return path_ == Path::plain ? advance_with_plain_steps() : advance_with_extras();
  }
  /// The same for a turn, whose frames get this kind.
  bool advance_turn(FrameKind kind) {
    frame_kind_ = kind;
    return advance_with_extras();
  }

  /// The peer on which the executor last stalled, or -1.
  [[nodiscard]] int awaited_peer() const { return stalled_on_ != nullptr ? stalled_on_->peer() : -1; }

  /// The port on which the executor last stalled, or null. The plan waits for it if `advance` returned false.
  [[nodiscard]] Port* stalled_on() const { return stalled_on_; }
  /// Whether `stalled_on` has a frame, but not the one that is due. That suggests mismatched calls.
  [[nodiscard]] bool has_unexpected_frame() const { return has_unexpected_frame_; }
  /// The signature of the frame that is due.
  [[nodiscard]] const Signature& expected() const { return signature_; }

  // These describe the current turn, and only an executor that runs turns keeps them up to date.
  [[nodiscard]] bool has_run_a_step() const { return has_run_a_step_; }
  /// Whether the turn has lent any of the call's memory to a link.
  [[nodiscard]] bool has_lent() const { return has_lent_; }
  /// Whether the turn has stalled for lack of a frame from this port, and not of a slot.
  [[nodiscard]] bool awaits_frame_from(const Port& port) const {
    return stalled_on_ == &port && !lacks_slot_;
  }

 private:
  /// Which form of `advance` the call uses. The first two need a program whose steps are resolved in advance.
  enum class Path : std::uint8_t { small, plain, with_extras };

  [[gnu::noinline]] void reserve_buffers();
  /// For chunks so small that they always lie in their slots, and are written with ordinary stores.
  [[gnu::flatten, gnu::noinline]] bool advance_with_small_steps();
  /// Runs a small step that copies from local memory.
  bool send_small(const ResolvedStep& step);
  bool run_small(const ResolvedStep& step);
  [[gnu::flatten, gnu::noinline]] bool advance_with_plain_steps();
  /// The general form of `advance`, for a turn, or a call that uses zero copy, is strided or traced, or is
  /// not resolved in advance (see `pending_steps_`).
  [[gnu::flatten, gnu::noinline]] bool advance_with_extras();
  /// `extras` compiles in the tests for turns, zero copy, strides and tracing, which a plain small call is
  /// faster without.
  template <bool extras>
  bool run_steps();
  /// Runs one step in full. Returns false if it stalled, in which case it is run again from the start.
  template <bool extras>
  bool run(const ResolvedStep& step);
  /// Fills `sources_` with the step's addresses. Returns false if it stalled.
  template <bool extras>
  bool find_sources(const ResolvedStep& step);
  /// Asks the link to receive the frame of a `placeable` step straight into the step's sink.
  [[gnu::noinline]] void expect(const ResolvedStep& step);
  /// Checks that all of the step's peers have a free slot, and stalls if not. A turn must do that before it
  /// claims any, since other turns send on the same ports while it waits.
  bool has_slots(const ResolvedStep& step);
  /// Returns the chunk's address if the port's next frame says that it lies in a window, and otherwise null.
  [[gnu::noinline]] const std::byte* find_in_window(const ResolvedOperand& source, const ChunkRange& range);
  /// Fills `sinks_`, and returns the end of the filled part, or null if it stalled. `routed` is set for a
  /// large chunk of a zero-copy call: ZeroCopy then chooses a Route to each peer, which may bypass the slot.
  /// `in_order` says that the step's incoming frames are at the front of their ports.
  kernels::Sink* find_sinks(const ResolvedStep& step, bool routed, bool in_order);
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
  [[gnu::noinline]] void compute_strided(const ResolvedStep& step, std::span<kernels::Sink> sinks);
  void compute(const ResolvedStep& step, std::span<const kernels::Sink> sinks) const;
  /// Throws an Error if the program's function throws anything.
  [[gnu::noinline]] void compute_user_defined(const ResolvedStep& step,
                                              std::span<const kernels::Sink> sinks) const;
  template <bool extras>
  void send(const ResolvedStep& step, bool routed);
  [[nodiscard]] std::byte* address(const ResolvedOperand& target) const {
    return places_[static_cast<std::size_t>(target.operand.place)] + target.bytes;
  }
  /// Records why the plan cannot go on, and returns false.
  bool stall(Port& port, bool unexpected_frame);

  Ports& ports_;
  Lane lane_;
  FrameSorter* sorter_;
  FrameKind frame_kind_ = FrameKind::chunk;
  const Call* call_ = nullptr;
  const Program* program_ = nullptr;
  Signature signature_;
  ZeroCopy* zero_copy_ = nullptr;
  /// The call has a buffer whose items are not contiguous.
  bool is_strided_ = false;
  Path path_ = Path::with_extras;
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
  bool lacks_slot_ = false;
  bool has_run_a_step_ = false;
  bool has_lent_ = false;
  /// The turn and the step for which `expect` was last called, so that a step that is tried again does not
  /// ask twice.
  std::pair<TurnId, const Step*> expected_;

  Mapping scratch_;
  /// The size of `sources_` and `sinks_`.
  int max_operands_ = 0;
  std::vector<kernels::Source> sources_;
  std::vector<kernels::Sink> sinks_;
  /// The entry of `sinks_` for the call's output, if the step writes to it.
  kernels::Sink* output_sink_ = nullptr;
  /// In a routed step, the route to each sink that is a peer.
  std::vector<ZeroCopy::Route> routes_;
  /// Chooses between ordinary and non-temporal stores for the step's slots in shared memory, or is null if
  /// there is no choice. With several such slots, the first peer's policy chooses for all. `policy_sinks_`
  /// points to those slots' entries in `sinks_`.
  StorePolicy* policy_ = nullptr;
  std::vector<kernels::Sink*> policy_sinks_;
};

}  // namespace troupe
