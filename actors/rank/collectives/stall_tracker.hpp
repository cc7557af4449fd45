// Finds the rank that is really holding up a collective, so that a timeout can name it.
//
// The peer that a rank waits for may itself be waiting for another. So each rank tells those that wait for it
// which rank is at the end of its own chain of waits, in a BlockedBy notice, and that name travels back along
// the chain.
#pragma once

#include <map>

#include "actors/rank/collectives/call_checker.hpp"

namespace troupe {

/// One rank's view of the chain: which peers wait for this rank, and what its other peers have reported.
class StallTracker {
 public:
  StallTracker(const Ports& ports, const CallChecker& checker) : ports_(ports), checker_(checker) {}

  /// CallProbe and ConfirmCall make their sender a waiter, and BlockedBy is a report. Others are ignored.
  void on_notice(Port& from, const Notice& notice);

  /// Whether some rank has said that it waits for this one.
  [[nodiscard]] bool has_waiters() const { return !waiters_.empty(); }
  /// The rank at the end of the chain that starts at this port's peer. With no report, it is the peer itself.
  [[nodiscard]] int root_cause(const Port& port) const;

  /// Says what that rank is doing instead of `call`, for an error message.
  [[nodiscard]] std::string explain(const Port& port, const Signature& call) const;

  /// Gives the last finished collective a timestamp, if it has none. Calls never read the clock, so this is
  /// how a rank learns, roughly, how long it has been idle.
  void on_heartbeat(Clock::time_point now);

  /// Sends BlockedBy to each waiter whose answer has changed. `awaited` is the port on which this rank is
  /// stalled, or null if it is in no collective.
  void update_waiters(const Port* awaited);

 private:
  struct Waiter {
    /// The number of the collective that the peer waits in.
    std::uint64_t call;
    BlockedBy last_sent{-1};
  };

  struct Report {
    BlockedBy blocked_by;
    Clock::time_point received;
  };

  [[nodiscard]] BlockedBy end_of_chain(const Port& port) const;

  const Ports& ports_;
  const CallChecker& checker_;
  std::map<Port*, Waiter> waiters_;
  std::map<int, Report> reports_;
  /// The last collective that was seen to have finished, and when that was seen.
  std::uint64_t stamped_call_ = 0;
  Clock::time_point finished_at_ = Clock::now();
};

}  // namespace troupe
