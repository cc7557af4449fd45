// The part of the rank actor that runs collective calls. They run one at a time, in the order of the calls.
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
  Collectives(Ports& ports, CallChecker& checker, WindowRegistry& windows, const Group& group)
      : ports_(ports),
        checker_(checker),
        stall_tracker_(ports, checker),
        programs_(ports, group),
        zero_copy_(ports, windows),
        executor_(ports, Lane::collective) {}

  [[nodiscard]] bool idle() const { return first_ == nullptr; }

  /// Queues a call. A tile (one piece of a tiled collective, which is queued before its input is ready) keeps
  /// its place in the order, but does not begin until `commit`.
  void start(Call& call);
  void commit(const Call* tile);
  [[nodiscard]] bool has_uncommitted_tiles() const { return !uncommitted_.empty(); }
  /// Call this when a port of the collective lane has opened, or received a frame, credit or a notice about a
  /// window, or ended.
  void on_port_update(Port& port);
  void on_notice(Port& from, const Notice& notice);
  [[nodiscard]] const StallTracker& stall_tracker() const { return stall_tracker_; }
  /// Keeps waiting peers informed. It uses the heartbeat, because a rank with no calls gets no ticks.
  void on_heartbeat(Clock::time_point now) {
    stall_tracker_.on_heartbeat(now);
    update_waiters();
  }
  /// Throws if a call has timed out or its peer is gone, and probes the peer that a slow call waits for.
  void tick(Clock::time_point now);
  void for_each_call(const CallVisitor& visit) const;
  /// Removes every unfinished call, and passes each to `fail_call`, which must complete it.
  void fail_all(const std::function<void(Call&)>& fail_call);

 private:
  [[gnu::noinline]] void hold_tile(const Call& tile);
  /// Begins the first call in the queue. Returns false if there is none, or it is an uncommitted tile.
  bool begin();
  void advance();
  void update_waiters();
  [[nodiscard]] Call* first_overdue(Clock::time_point now) const;
  [[gnu::noinline]] void diagnose_unexpected_frame() const;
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
