// The part of the rank actor that runs collective calls, such as all-reduce. They run one at a time, in the
// order of the calls, on the event loop.
//
// Each call runs as a plan, a list of steps that exchange frames of data with peers. A Port is the connection
// to one peer. Sending a frame needs a credit, that is, a free buffer at the peer. Notices are control
// messages (messages/notice.hpp), which here serve to diagnose calls that mismatch or stall.
#pragma once

#include <functional>
#include <unordered_set>

#include "actors/rank/collectives/call_checker.hpp"
#include "actors/rank/collectives/executor.hpp"
#include "actors/rank/collectives/program_cache.hpp"
#include "actors/rank/collectives/stall_tracker.hpp"

namespace troupe {

/// Queues the calls, finds a plan for the first, and runs it on an Executor. No function blocks: a call that
/// lacks data or credit resumes in `on_port_update`. An exception from any function fails the communicator.
class Collectives {
 public:
  Collectives(Ports& ports, CallChecker& checker, WindowRegistry& windows, const CommunicatorInfo& group)
      : ports_(ports),
        checker_(checker),
        stall_tracker_(ports, checker),
        programs_(ports, group),
        zero_copy_(ports, windows),
        executor_(ports, Lane::collective) {}

  [[nodiscard]] bool idle() const { return first_ == nullptr; }

  /// Queues a call, which must stay alive until it is finished. A program may split a collective into tiles,
  /// which are calls that are queued before their input is ready. A tile keeps its place in the queue, and
  /// holds up the calls behind it until `commit`.
  void start(Call& call);
  /// Says that a tile's input is ready. It does nothing if `tile` is not a waiting tile.
  void commit(const Call* tile);
  [[nodiscard]] bool has_uncommitted_tiles() const { return !uncommitted_.empty(); }
  /// Call this when a port that carries collectives has opened or ended, or has received a frame, a credit or
  /// a notice about directly accessible memory (a window).
  void on_port_update(Port& port);
  void on_notice(Port& from, const Notice& notice);
  [[nodiscard]] const StallTracker& stall_tracker() const { return stall_tracker_; }
  /// Tells the peers that wait for this rank which rank is the cause of the delay, so that their timeout
  /// errors can name it. It runs on the heartbeat timer, because `tick` is not called while the rank has no
  /// calls.
  void on_heartbeat(Clock::time_point now) {
    stall_tracker_.on_heartbeat(now);
    update_waiters();
  }
  /// Call this periodically while calls are unfinished. Throws if a call has timed out or its peer is gone.
  /// If the running call is slow, it sends a CallProbe to the awaited peer, which compares the two ranks'
  /// calls.
  void tick(Clock::time_point now);
  void for_each_call(const CallVisitor& visit) const;
  /// Removes every unfinished call, and passes each to `fail_call`, which must complete it.
  void fail_all(const std::function<void(Call&)>& fail_call);

 private:
  [[gnu::noinline]] void hold_tile(const Call& tile);
  /// Begins the first call in the queue. Returns false if there is none, or it is an uncommitted tile.
  bool begin();
  /// Runs the first call as far as it can go, and then the following ones if it finishes.
  void advance();
  void update_waiters();
  /// The first call whose timeout has passed, or null.
  [[nodiscard]] Call* first_overdue(Clock::time_point now) const;
  /// Throws a mismatch error for the frame at which the executor has stalled. A frame of a later call does
  /// not show how the calls differ, so that case is left to the peer, which gets a CallProbe from `tick`.
  [[gnu::noinline]] void diagnose_unexpected_frame() const;
  /// Throws if the port's next frame belongs to a collective numbered `last_finished` or lower.
  void reject_stale_frame(const Port& port, std::uint64_t last_finished) const;

  Ports& ports_;
  CallChecker& checker_;
  StallTracker stall_tracker_;
  ProgramCache programs_;
  ZeroCopy zero_copy_;
  Executor executor_;
  // The queue of unfinished calls, linked through Call::next.
  Call* first_ = nullptr;
  Call* last_ = nullptr;
  /// `first_` has begun.
  bool running_ = false;
  std::unordered_set<const Call*> uncommitted_;
  /// The port on which the running call last sent a CallProbe, so that it does not repeat the probe.
  const Port* probed_ = nullptr;
};

}  // namespace troupe
