// Shows an engine's ranks to the outside: to `troupe status`, in the record of failures, and in a trace.
// It runs on the loop.
#pragma once

#include <list>
#include <memory>

#include "actors/inspect/rank_observer.hpp"
#include "actors/inspect/status_socket.hpp"
#include "actors/runtime/loop.hpp"
#include "transport/join.hpp"

namespace troupe {

class TraceFile;

/// Like `join_job`, and has `troupe status` list the rank meanwhile.
std::unique_ptr<Network> join_with_status_socket(Loop& loop, const JoinRequest& join_request,
                                                 const Settings& settings);

class Inspector final : public RankObserver {
 public:
  /// Throws if a trace is asked for and cannot be made.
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
