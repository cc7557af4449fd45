// The script of a simulated communicator: the list of calls that each of its ranks makes, with their input
// data and expected results. A "window" is memory that a rank allocates for its peers to read and write
// directly.
#pragma once

#include <coroutine>
#include <span>

#include "algorithms/communicator_info.hpp"
#include "transport/sim/simulator.hpp"

namespace troupe::sim {

using Element = std::uint32_t;

/// The kinds of call that a script may contain besides collectives: sends and receives, calls that use a
/// window, and splits of the communicator.
struct ScriptFeatures {
  bool messages = false;
  bool windows = false;
  bool splits = false;
  /// Long runs of collectives with no wait between them, in chunks so small that a call takes many turns.
  bool bursts = false;
  /// Chunks so large that a link may send them from, and receive them into, the call's buffers.
  bool large_chunks = false;
  /// Puts and gets whose own buffers lie in the window too, so that an RDMA device can copy them.
  bool direct_copies = false;
};

/// One entry of a script. Every rank performs the same entry.
struct ScriptedCall {
  /// A collective, or one of these, where a rank's peer is the rank `root` places ahead of it:
  /// - `send`: each rank sends a message to its peer, and receives one.
  /// - `put`, `get`: each rank writes to, or reads from, its peer's window.
  /// - `recv`: each rank posts a receive and a send that nothing matches, and cancels them.
  CallKind kind = CallKind::barrier;
  /// A number of elements.
  std::size_t count = 0;
  /// The root rank of a collective, or the distance to the peer (see `kind`).
  int root = 0;
  /// The id of the algorithm to use. 0 lets the rank choose.
  std::uint32_t plan = 0;
  bool in_place = false;
  /// The call's buffers lie in the window.
  bool in_window = false;
  /// The put or get directly follows another, which copies zeros to the same place and must not overtake it.
  bool overwrites = false;
  /// This is that other call. A script has no entry of its own for it.
  bool is_overwritten = false;
  /// The all-reduce is made as a tile: a part of a larger buffer that is sent as soon as it is filled.
  bool is_tile = false;
  /// The rank that makes this call a little late, or -1.
  int slow_rank = -1;
  /// Whether to wait for all calls in flight before the next entry starts.
  bool waits = true;
  /// Where the entry's data lie in the window, in elements.
  std::size_t offset = 0;
  /// Seeds the entry's data.
  std::uint64_t salt = 0;
};

/// Every script begins and ends with a barrier.
struct Script {
  /// Makes a random script from the seed `key`. `group` gives the number of ranks and their topology.
  static Script generate(std::uint64_t key, const CommunicatorInfo& group, ScriptFeatures features);
  /// Makes the fixed script of a barrier, an all-reduce, and then `barriers` more barriers.
  static Script plain(std::uint64_t key, const CommunicatorInfo& group, int barriers);

  std::vector<ScriptedCall> calls;
  /// The size of the window that each rank needs.
  std::size_t window_elements = 0;
};

/// A call, as the public API would give it to a rank's actor, that also checks its own result. A coroutine
/// can await it, and gets true if it succeeded. When the call finishes, its buffers are overwritten, as a
/// real caller is free to do, which exposes any later use of them.
class CheckedCall final : public Call {
 public:
  explicit CheckedCall(Process& process) : process_(process) {}

  /// Fills in the call and its buffers. `part` is the kind of this call, since one entry may take several
  /// calls, such as a send and a receive. `window` is this rank's window, or null if it has none.
  void prepare(const ScriptedCall& scripted, CallKind part, int rank, int ranks, Element* window);
  /// Moves one of this collective's buffers into one of an unfinished earlier collective's, if it fits, so
  /// that the two conflict. This call's input is then written only when the earlier call finishes.
  void reuse_buffer_of(CheckedCall& earlier);
  void finish() noexcept override;
  /// Checks that the call has finished, and that its output was not written afterwards.
  void check_at_end() const;
  [[nodiscard]] std::string title() const;

  [[nodiscard]] bool await_ready() const { return done_; }
  void await_suspend(std::coroutine_handle<> waiter) { waiter_ = waiter; }
  [[nodiscard]] bool await_resume() const { return !error; }

  std::function<void(const CheckedCall&)> on_finish;

 private:
  void prepare_collective(const ScriptedCall& scripted, int rank, int ranks, Element* window);
  void prepare_overwritten(const ScriptedCall& scripted, Element* window);
  void prepare_unequal_parts(const ScriptedCall& scripted, int rank, int ranks, Element* window);
  /// Sets up the input and the output, at `place` in the window, or in `memory_` if `place` is null.
  void lay_out(const std::vector<Element>& data, Element* place, bool in_place);

  Process& process_;
  std::vector<Element> memory_;
  std::span<Element> in_;
  std::span<Element> out_;
  std::vector<Element> expected_;
  // The parts of a gatherv or a scatterv.
  std::vector<std::size_t> counts_;
  std::vector<std::size_t> offsets_;
  // Set by `reuse_buffer_of`: the calls that this one conflicts with, and the input that is yet to be
  // written.
  const CheckedCall* earlier_ = nullptr;
  CheckedCall* later_ = nullptr;
  std::vector<Element> delayed_input_;
  /// The rank that a receive must match, or -1 for other calls.
  int source_ = -1;
  bool done_ = false;
  std::coroutine_handle<> waiter_;
};

/// Fills a rank's window with the data that its peers' `get` calls will read.
void fill_window(const Script& script, int rank, Element* window);

}  // namespace troupe::sim
