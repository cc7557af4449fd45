// A rank's collective calls, run one at a time in the order in which they were made.
#pragma once

#include <functional>
#include <unordered_set>

#include "actors/rank/collectives/call_checker.hpp"
#include "actors/rank/collectives/executor.hpp"
#include "actors/rank/collectives/program_cache.hpp"
#include "actors/rank/collectives/stall_tracker.hpp"

namespace troupe {

/// What its functions throw fails the communicator.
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

  /// A tile keeps its place in the order, but does not begin before it is committed.
  void start(Call& call);
  void commit(const Call* tile);
  [[nodiscard]] bool has_uncommitted_tiles() const { return !uncommitted_.empty(); }
  /// The port has news: a frame, credit, word of a window, or its end.
  void on_port_update(Port& port);
  void on_notice(Port& from, const Notice& notice);
  [[nodiscard]] const StallTracker& stall_tracker() const { return stall_tracker_; }
  /// At each heartbeat, since a rank with no call has no ticks.
  void on_heartbeat(Clock::time_point now) {
    stall_tracker_.on_heartbeat(now);
    update_waiters();
  }
  void tick(Clock::time_point now);
  void for_each_call(const CallVisitor& visit) const;
  /// Hands over every unfinished call, and forgets it.
  void fail_all(const std::function<void(Call&)>& fail_call);

 private:
  [[gnu::noinline]] void hold_tile(const Call& tile);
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
  Call* first_ = nullptr;
  Call* last_ = nullptr;
  /// The first call has begun.
  bool running_ = false;
  std::unordered_set<const Call*> uncommitted_;
  /// Where the running call was last compared.
  const Port* probed_ = nullptr;
};

}  // namespace troupe
