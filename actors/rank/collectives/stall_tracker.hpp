// Finds the rank that is really holding up a collective, so that a timeout error can name it.
//
// The peer that a rank waits for may itself be waiting for another, which forms a chain. The ranks trace it
// with notices (control messages, see messages/notice.hpp):
// - A rank tells a peer that it waits for it with CallProbe, if its collective is slow, or with ConfirmCall,
//   if it cannot close until the peer has finished their last collective. It is then one of the peer's
//   "waiters".
// - The peer answers with a "report", a BlockedBy notice that names the rank at the end of the peer's own
//   chain: the root cause. It sends a new report whenever that changes, so the name travels back along the
//   chain.
//
// For example, rank 0 waits for rank 1, which waits for rank 2, which has not made the call. Rank 2 reports
// itself to rank 1, which reports rank 2 to rank 0. The timeouts of ranks 0 and 1 then both name rank 2.
#pragma once

#include <functional>
#include <map>

#include "actors/rank/collectives/call_checker.hpp"

namespace troupe {

/// One rank's view of the chain: its waiters, and the reports that it has received. A Port is this rank's
/// connection to one peer.
class StallTracker {
 public:
  /// `ports` owns the connections. `checker` says which collectives this rank has begun and finished. Both
  /// must outlive the tracker.
  StallTracker(const Ports& ports, const CallChecker& checker) : ports_(ports), checker_(checker) {}

  /// Records a waiter or a report, and ignores other notices. Throws if a report names no valid rank.
  void on_notice(Port& from, const Notice& notice);

  /// Whether some rank has said that it waits for this one.
  [[nodiscard]] bool has_waiters() const { return !waiters_.empty(); }
  /// The rank at the end of the chain that starts at this port's peer. It is the peer itself if the peer has
  /// sent no report, or if the chain is a cycle that leads back to this rank.
  [[nodiscard]] int root_cause(const Port& port) const;

  /// Says what the `root_cause` rank is doing, for an error message such as "rank 3 has not entered
  /// all_reduce #12; its last call was ...". `call` describes the collective in which this rank waits.
  [[nodiscard]] std::string explain(const Port& port, const Signature& call) const;

  /// Notes the time, if a collective has finished since the last heartbeat. Quick calls never read the clock,
  /// to stay fast, so this is how a rank learns roughly how long it has been idle.
  void on_heartbeat(Clock::time_point now);

  /// Sends each waiter a report, unless it would repeat the last one. A waiter is dropped once this rank has
  /// finished the collective that it waits in. `stalled_on` returns the port that holds up the collective
  /// with a given number. If that is null, this rank is in no collective, and names itself as the cause.
  void update_waiters(const std::function<const Port*(std::uint64_t)>& stalled_on);

 private:
  struct Waiter {
    /// The number of the collective that the peer waits in.
    std::uint64_t call;
    /// Starts with the impossible rank -1, so that the first report always counts as a change.
    BlockedBy last_sent{-1};
  };

  struct Report {
    BlockedBy blocked_by;
    /// Used to add the time since then to the reported idle time.
    Clock::time_point received;
  };

  /// The report behind `root_cause`, with its idle time brought up to date.
  [[nodiscard]] BlockedBy root_cause_report(const Port& port) const;

  const Ports& ports_;
  const CallChecker& checker_;
  /// The keys belong to `ports_`, which never destroys a port.
  std::map<Port*, Waiter> waiters_;
  /// The latest report from each peer, by the peer's rank. A report is replaced, but never expires.
  std::map<int, Report> reports_;
  /// The number of the last collective that was seen to have finished, and when that was seen.
  std::uint64_t stamped_call_ = 0;
  Clock::time_point finished_at_ = Clock::now();
};

}  // namespace troupe
