// What one join has settled: the job's ranks, its settings, its rules for choosing algorithms, and the engine
// that carries its traffic. The communicator that the join returns shares this with all that are split or
// shrunk from it.
//
// The engine may be that of an earlier job. Everything else comes from this join alone, so a job chooses the
// same algorithms, and gets the same bits, whether or not it shares an engine.
#pragma once

#include <memory>
#include <vector>

#include "actors/runtime/engine.hpp"
#include "algorithms/communicator_info.hpp"

namespace troupe {

struct JoinedJob {
  /// `joined` is the roster that this join ended with.
  JoinedJob(std::shared_ptr<Engine> carrier, const JoinRequest& join_request, Settings chosen, Roster joined);

  /// All the job's ranks, in order.
  [[nodiscard]] std::vector<int> everyone() const;
  /// Returns what the planner of collectives needs to know about a communicator, such as its topology.
  /// `members[i]` is the rank in this job of the communicator's rank i.
  [[nodiscard]] CommunicatorInfo group_of(const std::vector<int>& members) const;
  /// Turns ranks of this job into the ranks by which the engine's network knows the same processes.
  [[nodiscard]] std::vector<int> network_ranks(std::vector<int> members) const;

  const std::shared_ptr<Engine> engine;
  /// The address of the rendezvous server at which the ranks met. Empty if they joined through a RootInfo,
  /// which is a token that the program passes round in place of an address.
  const RootAddress root;
  /// What `troupe status` calls the job's communicators, or empty.
  const std::string name;
  const Settings settings;
  const Roster roster;
  /// Rank 0's configuration for choosing algorithms, which all ranks use. It always has a topology.
  const SelectionConfig selection;
};

}  // namespace troupe
