// The part of the rank actor that runs collective calls, such as all-reduce. They begin in the order of the
// calls, on the event loop. Over shared memory each runs alone. Over a network most overlap, and may finish
// in another order (turn_scheduler.hpp).
//
// Each call runs as a plan, a list of steps that exchange frames of data with peers. A Port is the connection
// to one peer. Sending a frame needs a credit, that is, a free buffer at the peer. Notices are control
// messages (messages/notice.hpp), which here serve to diagnose calls that mismatch or stall.
#pragma once

#include <functional>
#include <unordered_set>

#include "actors/rank/collectives/arrival_tracker.hpp"
#include "actors/rank/collectives/call_checker.hpp"
#include "actors/rank/collectives/executor.hpp"
#include "actors/rank/collectives/program_cache.hpp"
#include "actors/rank/collectives/stall_tracker.hpp"
#include "actors/rank/collectives/turn_scheduler.hpp"
#include "actors/rank/gpu/gpu_collective.hpp"

namespace troupe {

/// Queues the calls, and finds a plan for the first. It passes that call to the TurnScheduler or, once all
/// earlier calls have finished, runs it alone on an Executor. No function blocks: a call that
/// lacks data or credit resumes in `on_port_update`. An exception from any function fails the communicator.
class Collectives {
 public:
  Collectives(Ports& ports, CallChecker& checker, WindowRegistry& windows, const CommunicatorInfo& group)
      : ports_(ports),
        checker_(checker),
        stall_tracker_(ports, checker),
        arrivals_(ports, checker),
        programs_(ports, group),
        zero_copy_(ports, windows),
        executor_(ports, Lane::collective),
        scheduler_(group.networked() ? std::make_unique<TurnScheduler>(ports, checker, group) : nullptr),
        gpu_(ports, checker, programs_, executor_, scheduler_.get()) {}

  [[nodiscard]] bool idle() const { return first_ == nullptr && !has_overlapping_calls(); }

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
  void on_stream_progress() {
    if (running_ && first_->gpu) advance();
  }
  void on_notice(Port& from, const Notice& notice);
  [[nodiscard]] const StallTracker& stall_tracker() const { return stall_tracker_; }
  /// Tells the peers that wait for this rank which rank is the cause of the delay, so that their timeout
  /// errors can name it. It runs on the heartbeat timer, because `tick` is not called while the rank has no
  /// calls.
  void on_heartbeat(Clock::time_point now) {
    stall_tracker_.on_heartbeat(now);
    if (scheduler_) scheduler_->free_unused_memory();
    update_waiters();
  }
  /// Call this periodically while calls are unfinished. Throws if a call has timed out or its peer is gone.
  /// If the oldest call is slow, it sends a CallProbe to the awaited peer, which compares the two ranks'
  /// calls.
  void tick(Clock::time_point now);
  /// Whether `tick` has something to tell other ranks, and must be called even if no call is unfinished.
  [[nodiscard]] bool has_news() const { return arrivals_.has_news(); }
  void for_each_call(const CallVisitor& visit) const;
  /// Removes every unfinished call, and passes each to `fail_call`, which must complete it.
  void fail_all(const Error& cause, const std::function<void(Call&)>& fail_call);

 private:
  [[gnu::noinline]] void hold_tile(const Call& tile);
  [[nodiscard]] bool has_overlapping_calls() const { return scheduler_ && !scheduler_->idle(); }
  [[nodiscard]] bool is_first_ready() const {
    return first_ != nullptr && (uncommitted_.empty() || !uncommitted_.contains(first_));
  }
  /// Counts a call on a networked communicator, and notes whether windows may be used from this call on.
  [[gnu::noinline]] void count_call(const Call& call);
  /// Passes calls from the front of the queue to the scheduler. Returns true if the next one must run alone,
  /// and all earlier ones have finished.
  [[gnu::noinline]] bool schedule_calls();
  [[gnu::noinline]] void resume_overlapping_calls(Port& port);
  /// Begins the next call that runs alone. Returns false if there is none, or it has to wait.
  bool begin();
  /// The port for which the call that runs alone waits, or null if it waits for the GPU.
  [[nodiscard]] Port* running_stalled_on() const {
    return first_->gpu ? gpu_.stalled_on() : executor_.stalled_on();
  }
  /// Whether that call waits for a frame, and has found another in its place.
  [[nodiscard]] bool has_unexpected_frame() const {
    return executor_.has_unexpected_frame() && (!first_->gpu || gpu_.awaits_executor());
  }
  /// The call with this number if it is running, and otherwise the oldest one that is. Null if none is.
  [[nodiscard]] Call* waiting_call(std::uint64_t number) const;
  /// The port for which the `waiting_call` waits, or null.
  [[nodiscard]] Port* stalled_on(std::uint64_t number) const;
  /// Runs the first call as far as it can go, and then the following ones if it finishes.
  void advance();
  void update_waiters();
  /// The error for `urgent`, which has timed out because `waiting`, the same call or an earlier one, waits
  /// for `port`.
  [[nodiscard]] Error timeout_error(const Call& urgent, const Call& waiting, const Port& port) const;
  /// The first of the calls that have the least time left, or null.
  [[nodiscard]] Call* next_to_time_out(Clock::time_point now) const;
  /// Throws a mismatch error for the frame at which the executor has stalled. A frame of a later call does
  /// not show how the calls differ, so that case is left to the peer, which gets a CallProbe from `tick`.
  [[gnu::noinline]] void diagnose_unexpected_frame() const;
  /// Throws if the port's next frame belongs to a collective numbered `last_finished` or lower.
  void reject_stale_frame(const Port& port, std::uint64_t last_finished) const;

  Ports& ports_;
  CallChecker& checker_;
  StallTracker stall_tracker_;
  ArrivalTracker arrivals_;
  ProgramCache programs_;
  ZeroCopy zero_copy_;
  Executor executor_;
  /// Null if the ranks are linked only by shared memory.
  std::unique_ptr<TurnScheduler> scheduler_;
  GpuCollective gpu_;
  // The queue of the unfinished calls that the scheduler does not have, linked through Call::next.
  Call* first_ = nullptr;
  Call* last_ = nullptr;
  /// `first_` has begun to run alone.
  bool running_ = false;
  // Kept by `count_call`: the number of calls so far, and that of the first which may use windows, or 0.
  std::uint64_t calls_made_ = 0;
  std::uint64_t first_call_with_windows_ = 0;
  std::unordered_set<const Call*> uncommitted_;
  /// The call for which the last CallProbe was sent, and its port, so that the probe is not repeated.
  std::pair<std::uint64_t, const Port*> probed_;
};

}  // namespace troupe
