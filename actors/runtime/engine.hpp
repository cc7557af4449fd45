// An Engine holds everything that one rank needs to take part in a job, which is the set of processes that
// joined each other at start-up. The API creates one when a communicator joins a job. That communicator, and
// all those that are split or shrunk from it, share the engine.
#pragma once

#include <memory>

#include "actors/channel/channel_manager.hpp"
#include "actors/inspect/inspector.hpp"
#include "actors/runtime/driver.hpp"
#include "algorithms/communicator_info.hpp"
#include "transport/join.hpp"

namespace troupe {

/// The id of the communicator that has all the job's ranks.
inline constexpr std::uint64_t first_communicator = 0;

class Engine {
 public:
  /// Blocks until every rank has joined, and throws if the join fails. `chosen` becomes `settings`.
  Engine(const JoinRequest& join_request, Settings chosen);

  /// Returns what the planner of collectives needs to know about a communicator, such as its topology.
  /// `members[i]` is the rank in the job of the communicator's rank i.
  [[nodiscard]] CommunicatorInfo group_of(const std::vector<int>& members) const;

  /// The address of the rendezvous server at which the ranks met. Empty if they joined through a RootInfo,
  /// which is a token that the program passes round in place of an address.
  const RootAddress root;

  // The order of these members matters: the driver's thread must start after the others exist, and stop
  // first.
  const Settings settings;
  /// The event loop on which all the actors run.
  Loop loop;
  /// Knows every rank's address, and makes the connections to them.
  const std::unique_ptr<Network> network;
  /// Rank 0's configuration for choosing algorithms, which all ranks use. It always has a topology.
  const SelectionConfig selection;
  /// Keeps one actor for each connection to a peer.
  const std::unique_ptr<ChannelManager> channels;
  /// Serves `troupe status`, and writes traces and failure records.
  Inspector inspector;
  /// Decides which thread runs the loop, and owns the background progress thread.
  Driver driver;
};

}  // namespace troupe
