// Runs several collectives at once, and many chunks of each, so that a network path with a long round trip
// stays full and a small call does not wait for a large one.
//
// A "turn" is a call's whole plan applied to one chunk of each block (algorithms/chunking.hpp). A small call
// has one turn. The turns of a call touch different elements, so each can run by itself, on its own Executor
// and scratch space, and the order in which they run cannot change a result. Frames carry the numbers of
// their call and turn, by which a FrameSorter finds them.
//
// A free slot goes to a small call first, and otherwise to the oldest turn that wants it. A new turn of a
// bulk call starts only while no other lacks a slot, so the number in progress follows what the path carries.
//
// This cannot deadlock, even with one slot. Consider the oldest turn that some rank has not finished. Every
// such rank runs it, since nothing older is left to wait for. Its plan cannot deadlock by itself, so only
// frames of later turns could block it, by filling a channel. But a rank runs ahead of its oldest turn only
// as far as the OverlapLimits allow, and the receiver stashes that much.
#pragma once

#include <deque>
#include <functional>
#include <set>

#include "actors/rank/collectives/call_checker.hpp"
#include "actors/rank/collectives/program_cache.hpp"

namespace troupe {

/// The overlapping calls of one rank. Collectives (collectives.hpp) adds them in the order in which they were
/// made. No function blocks, and an exception from any fails the communicator.
class TurnScheduler {
 public:
  TurnScheduler(Ports& ports, CallChecker& checker, const CommunicatorInfo& group);

  [[nodiscard]] bool idle() const { return calls_.empty(); }
  /// Whether `add` may be called.
  [[nodiscard]] bool has_room() const { return calls_.size() < limits_.calls; }

  /// Takes over the next call, unless it throws. Call `begin_last` next. `entry` has the call's program.
  void add(Call& call, const ProgramCache::Entry& entry);
  /// Like `add`, for a call whose data comes one segment at a time. It must be the scheduler's only call. The
  /// scheduler runs its turns as `add_segment` allows, and leaves it to the owner to finish or fail the call.
  void add_segmented(Call& call, const ProgramCache::Entry& entry);
  /// Lets that call's turns before `end_turn` start. Those that were not allowed yet use the buffers of
  /// `segment`.
  void add_segment(const Call& segment, std::size_t end_turn);
  /// Whether all of the oldest call's turns before `end_turn` have finished.
  [[nodiscard]] bool has_finished(std::size_t end_turn) const {
    return idle() || oldest_turn().turn >= end_turn;
  }
  /// False if the scheduler is idle, or waits for a segment.
  [[nodiscard]] bool has_running_turn() const { return !turns_.empty(); }
  /// Gives the call that was just added its number, and runs it as far as it can go.
  void begin_last();
  /// Call this when a port has opened, or has received a frame or a credit, unless the scheduler is idle.
  void on_port_update(Port& port);
  /// Throws if a frame of the call with this number is unread. Call it when that call has finished.
  [[gnu::noinline]] void reject_unread_frames(std::uint64_t call) const;

  // The call with this number if it has a turn running, and otherwise the oldest unfinished call; and the
  // port for which that call's oldest turn waits. A turn must be running.
  [[nodiscard]] Call& running_call(std::uint64_t number) const;
  [[nodiscard]] Port& stalled_on(std::uint64_t number) const;
  void for_each_call(const CallVisitor& visit) const;

  /// Call this periodically. It frees the spare memory if no call has begun since the last time.
  void free_unused_memory();
  /// Removes every unfinished call, and passes each to `fail_call`. The ports must have been reclaimed.
  void fail_all(const std::function<void(Call&)>& fail_call);

 private:
  struct CallState {
    /// Null once the call has finished. The state stays until all earlier calls have finished too.
    Call* call = nullptr;
    Signature signature;
    std::shared_ptr<const ProgramCache::Storage> storage;
    Program program;
    bool is_small = false;
    bool is_segmented = false;
    /// What each turn counts for in `bulk_in_use_`.
    std::size_t turn_bytes = 0;
    /// The number of the call's first tile, or of the call itself if it has no tiles.
    std::uint64_t first_tile = 0;
    /// The number of an earlier call that must finish before this one starts, or 0.
    std::uint64_t waits_for = 0;
    // How many turns have started, have finished, and have been taken off `bulk_in_use_`.
    std::size_t started = 0;
    std::size_t finished = 0;
    std::size_t retired = 0;
    /// A link may still be sending from the call's buffers.
    bool has_lent = false;
  };

  struct Turn {
    std::unique_ptr<Executor> executor;
    BufferPool::Buffer scratch;
  };

  /// A turn that waits for a free slot. The order is by peer, and then by priority.
  struct SlotWaiter {
    auto operator<=>(const SlotWaiter&) const = default;

    int peer = 0;
    bool is_bulk = false;
    TurnId turn{};
  };

  using Turns = std::pmr::map<TurnId, Turn>;

  [[nodiscard]] std::uint64_t first_number() const { return calls_.front().signature.call; }
  CallState& state_of(std::uint64_t call) { return calls_[call - first_number()]; }
  /// The oldest unfinished turn, which may not have started.
  [[nodiscard]] TurnId oldest_turn() const;
  /// The oldest running turn of this call if there is one, and otherwise of all calls.
  [[nodiscard]] Turns::const_iterator running_turn(std::uint64_t call) const;
  /// The number of the nearest earlier call that this one must wait for, or 0.
  [[nodiscard]] std::uint64_t find_dependency(const CallState& state) const;

  /// Indexes the port's new frames, and adds their turns to `woken_` if they have started.
  void sort_frames(Port& port);
  /// Throws unless a frame with the signature `theirs` can belong to this call.
  void check_frame(const CallState& state, int peer, const Signature& theirs) const;
  /// Starts every turn that may start, and then stashes frames if need be.
  void start_turns();
  /// The bulk call whose next turn may start now, or null.
  CallState* next_bulk_call();
  void start_turn(CallState& state);
  /// Runs the turn until it finishes or has to wait.
  void run(Turns::iterator turn);
  void finish_call(CallState& state);
  /// Forgets the turns and calls that have finished, up to the oldest one that has not.
  void retire();

  Ports& ports_;
  CallChecker& checker_;
  OverlapLimits limits_;
  /// Keeps the containers' nodes for reuse, so that a run of calls allocates nothing.
  std::pmr::unsynchronized_pool_resource memory_;
  BufferPool buffers_;
  FrameSorter frames_;
  /// Consecutive calls, of which the first is unfinished.
  std::pmr::deque<CallState> calls_;
  /// The turns that have started and not finished.
  Turns turns_;
  std::vector<std::unique_ptr<Executor>> spare_executors_;
  /// The turns for which a frame has just come, during `on_port_update`.
  std::vector<TurnId> woken_;
  std::pmr::set<SlotWaiter> slot_waiters_;
  /// How many of `slot_waiters_` belong to bulk calls.
  std::size_t bulk_slot_waiters_ = 0;
  /// The small calls that have nothing left to wait for, and have yet to start.
  std::pmr::deque<std::uint64_t> ready_small_calls_;
  /// The bulk calls that have turns yet to start. They start in this order.
  std::pmr::deque<std::uint64_t> bulk_calls_;
  /// The segments whose turns have not all started, each with its `end_turn`.
  std::deque<std::pair<const Call*, std::size_t>> segments_;
  /// The part of `OverlapLimits::bulk_bytes` that is taken.
  std::size_t bulk_in_use_ = 0;
  bool recently_used_ = false;
};

}  // namespace troupe
