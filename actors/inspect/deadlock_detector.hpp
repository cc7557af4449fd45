// One process's part in finding the deadlocks of a job. It does no I/O and reads no clock, and all its ranks
// are ranks in the whole job.
//
// A process that has been stalled for the peer timeout makes a WaitReport, and withdraws it when a call
// starts, receives data or finishes. The reports are flooded as in link-state routing: each process keeps the
// latest report of every rank, and passes each new one to its neighbours once. A stalled process then looks
// for a deadlock in its copy (wait_graph.hpp).
//
// A job in which no rank stalls sends nothing, and neither does a deadlock once it is known. Otherwise a link
// carries at most one report of each rank per heartbeat.
#pragma once

#include <map>
#include <troupe/options.hpp>

#include "messages/status.hpp"
#include "messages/wait_report.hpp"

namespace troupe {

class DeadlockDetector {
 public:
  DeadlockDetector(int rank, int job_size, Seconds peer_timeout)
      : rank_(rank), job_size_(job_size), peer_timeout_(peer_timeout) {}

  // Call one of these two periodically.

  /// The process has started or finished a call since the last time, has received data for one, or waits for
  /// no peer.
  void on_progress();
  /// The process has stayed in these waits for another `elapsed`.
  void on_stall(Seconds elapsed, std::vector<CommunicatorWaits> communicators);

  /// Takes a report that the neighbour `from` has sent. Throws if it names a rank that does not exist.
  void on_report(int from, const WaitReport& report);
  /// Returns the reports that this neighbour lacks, and counts them as sent.
  std::vector<WaitReport> take_reports_for(int neighbour);
  /// Makes every report due again, because those sent to this neighbour may have been lost.
  void resend_to(int neighbour) { sent_.erase(neighbour); }

  /// Brings `deadlock` up to date. Returns true if this process should log it: the cycle is new, and this is
  /// its lowest rank.
  bool update();
  /// The deadlock that this process is part of, or is held up by. Its cycle is empty if there is none.
  [[nodiscard]] const Deadlock& deadlock() const { return deadlock_; }

 private:
  /// Where a stored report came from, and the value of `changes_` when it did.
  struct Arrival {
    int from;
    std::uint64_t change;
  };

  [[nodiscard]] bool has_reported_stall() const;
  void publish(std::vector<CommunicatorWaits> communicators);
  void store(int from, WaitReport report);

  int rank_;
  int job_size_;
  Seconds peer_timeout_;
  Seconds stalled_for_{};
  // Both are keyed by the rank that made the report.
  std::map<int, WaitReport> reports_;
  std::map<int, Arrival> arrivals_;
  /// The number of reports ever stored.
  std::uint64_t changes_ = 0;
  /// The value of `changes_` when each neighbour was last sent its reports, and at the last `update`.
  std::map<int, std::uint64_t> sent_;
  std::uint64_t searched_ = 0;
  Deadlock deadlock_;
};

}  // namespace troupe
