// Makes a process's ranks visible from outside, in four ways. It answers the `troupe status` command on a
// Unix socket, logs deadlocks, appends a rank's last calls to a log file when its communicator fails, and
// writes a timeline of events to the file that TROUPE_TRACE names.
#pragma once

#include <atomic>
#include <list>
#include <memory>

#include "actors/inspect/deadlock_monitor.hpp"
#include "actors/inspect/rank_observer.hpp"
#include "actors/inspect/status_socket.hpp"
#include "actors/runtime/loop.hpp"
#include "transport/join.hpp"

namespace troupe {

class TraceFile;

/// Calls `join_job`, which blocks until all the job's processes have met. Meanwhile a temporary status socket
/// lets `troupe status` list this rank as waiting, since no Inspector exists yet.
std::unique_ptr<Network> join_with_status_socket(Loop& loop, const JoinRequest& join_request,
                                                 const Settings& settings);

/// Observes every rank actor that this process has in one job: one actor for each communicator. It owns the
/// status socket and the trace file. Each Engine (actors/runtime/engine.hpp) has one inspector. Use it only
/// on the event loop.
class Inspector final : public RankObserver {
 public:
  /// The arguments must outlive the inspector. Throws if the settings ask for a trace and its file cannot be
  /// created.
  Inspector(Loop& loop, const Network& network, const Settings& settings);
  ~Inspector();

  Tracer* on_join(Rank& rank, const std::vector<int>& members, const std::string& name) override;
  void on_shrink(const Rank& rank, std::uint64_t successor) override;
  void on_failure(const Rank& rank) override;
  void on_heartbeat(const Rank& rank, Ports& ports, Clock::time_point now, Seconds interval) override {
    deadlocks_.on_heartbeat(rank, ports, now, interval);
  }
  void on_wait_report(const Rank& rank, int peer, const WaitReport& report) override {
    deadlocks_.on_report(rank, peer, report);
  }
  void on_close(const Rank& rank) override;

  /// Whether a communicator has failed because a peer died, fell silent or was late. Safe on any thread.
  [[nodiscard]] bool has_missed_a_peer() const { return has_missed_a_peer_; }

 private:
  struct ObservedRank;

  [[nodiscard]] ObservedRank& find(const Rank& rank);
  /// The answer to `troupe status`.
  [[nodiscard]] StatusReport report() const;

  const Network& network_;
  const Settings& settings_;
  RankIdentity identity_;
  /// Null unless TROUPE_TRACE is set.
  std::unique_ptr<TraceFile> trace_;
  /// The rank actors between `on_join` and `on_close`, which these entries keep alive.
  std::list<ObservedRank> ranks_;
  DeadlockMonitor deadlocks_;
  std::atomic<bool> has_missed_a_peer_ = false;
  StatusSocket socket_;
};

}  // namespace troupe
