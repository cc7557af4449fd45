// Connects a process's rank actors, one for each communicator of a job, to its DeadlockDetector. It runs on
// their heartbeats, so calls do no work for it. It logs a deadlock but fails no call, because another thread
// of the program may still make the call that ends the deadlock.
#pragma once

#include <list>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "actors/inspect/deadlock_detector.hpp"
#include "messages/clock.hpp"

namespace troupe {

class Ports;
class Rank;
struct RankActivity;

/// Use it only on the event loop.
class DeadlockMonitor {
 public:
  DeadlockMonitor(int job_rank, int job_size, Seconds peer_timeout)
      : detector_(job_rank, job_size, peer_timeout) {}

  /// `members` gives each member's rank in the job. The rank must stay alive until it is removed.
  void add(const Rank& rank, std::vector<int> members) { ranks_.push_back({&rank, std::move(members)}); }
  void remove(const Rank& rank);

  /// Looks for a deadlock, unless another rank's heartbeat has just done so, and sends the reports that are
  /// due on this rank's control links. `interval` is the time between a rank's heartbeats.
  void on_heartbeat(const Rank& rank, Ports& ports, Clock::time_point now, Seconds interval);
  /// `peer` is the sender's rank in the communicator.
  void on_report(const Rank& rank, int peer, const WaitReport& report);

  [[nodiscard]] const Deadlock& deadlock() const { return detector_.deadlock(); }

 private:
  struct WatchedRank {
    const Rank* rank;
    std::vector<int> members;
  };

  /// A process that has neither started nor finished a call, nor had data from a peer that it waits for,
  /// gives equal samples.
  struct Sample {
    std::uint64_t collectives = 0;
    std::uint64_t awaited_frames = 0;
    std::size_t unfinished = 0;
    /// A close is counted apart, since it is not among the started calls.
    std::size_t closing = 0;
    std::vector<std::uint64_t> started_calls;

    bool operator==(const Sample&) const = default;
  };

  [[nodiscard]] const WatchedRank* find(const Rank& rank) const;
  void sample(Seconds elapsed);
  /// `activities` has one entry for each of `ranks_`.
  [[nodiscard]] std::uint64_t count_awaited_frames(std::span<const RankActivity> activities) const;
  void send_reports(const WatchedRank& watched, Ports& ports);
  /// Stops sending reports on this rank's control links, so that another communicator's can take over.
  void drop_routes(const Rank& rank);

  DeadlockDetector detector_;
  std::list<WatchedRank> ranks_;
  /// Two processes may be neighbours in many communicators. This has the one that carries the reports to each
  /// neighbour, by the neighbour's rank in the job.
  std::map<int, const Rank*> routes_;
  Sample last_sample_;
  Clock::time_point sampled_at_;
};

}  // namespace troupe
