// Makes a process's ranks visible from outside, in three ways: it answers `troupe status`, writes a record
// when a communicator fails, and writes the trace that TROUPE_TRACE asks for.
#pragma once

#include <list>
#include <memory>

#include "actors/inspect/rank_observer.hpp"
#include "actors/inspect/status_socket.hpp"
#include "actors/runtime/loop.hpp"
#include "transport/join.hpp"

namespace troupe {

class TraceFile;

/// Calls `join_job`. While that blocks, a status socket lets `troupe status` list this rank as waiting.
std::unique_ptr<Network> join_with_status_socket(Loop& loop, const JoinRequest& join_request,
                                                 const Settings& settings);

/// Observes every rank actor that this process has in one job, and owns the status socket and the trace file.
/// The Engine has one. Use it only on the event loop.
class Inspector final : public RankObserver {
 public:
  /// Throws if the settings ask for a trace and its file cannot be created.
  Inspector(Loop& loop, const Network& network, const Settings& settings);
  ~Inspector();

  Tracer* on_join(Rank& rank, const std::vector<int>& members) override;
  void on_shrink(const Rank& rank, std::uint64_t successor) override;
  void on_failure(const Rank& rank) override;
  void on_close(const Rank& rank) override;

 private:
  struct ObservedRank;

  [[nodiscard]] ObservedRank& find(const Rank& rank);
  [[nodiscard]] StatusReport report() const;

  const Network& network_;
  const Settings& settings_;
  RankIdentity identity_;
  std::unique_ptr<TraceFile> trace_;
  std::list<ObservedRank> ranks_;
  StatusSocket socket_;
};

}  // namespace troupe
