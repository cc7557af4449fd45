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
        blame_(ports, checker),
        programs_(ports, group),
        shortcuts_(ports, windows),
        executor_(ports, Lane::collective) {}

  [[nodiscard]] bool idle() const { return first_ == nullptr; }

  /// A tile keeps its place in the order, but does not begin before it is committed.
  void start(Call& call);
  void commit(const Call* tile);
  [[nodiscard]] bool holds_tiles() const { return !uncommitted_.empty(); }
  /// The port has news: a frame, credit, word of a window, or its end.
  void hear_from(Port& port);
  void hear(Port& from, const Notice& notice);
  [[nodiscard]] const StallTracker& blame() const { return blame_; }
  /// At each heartbeat, since a rank with no call has no ticks.
  void note_time(Clock::time_point now) {
    blame_.note_time(now);
    pass_blame_on();
  }
  void tick(Clock::time_point now);
  void list(const CallVisitor& visit) const;
  /// Hands over every unfinished call, and forgets it.
  void surrender(const std::function<void(Call&)>& take);

 private:
  [[gnu::noinline]] void hold(const Call& tile);
  bool begin();
  void advance();
  void pass_blame_on();
  [[nodiscard]] Call* overdue(Clock::time_point now) const;
  [[gnu::noinline]] void judge_stranger() const;
  void refuse_leftover(const Port& port, std::uint64_t last_finished) const;

  Ports& ports_;
  CallChecker& checker_;
  StallTracker blame_;
  ProgramCache programs_;
  ZeroCopy shortcuts_;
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
