// An Engine holds everything that one rank has for one job: its event loop, its network and its channels. The
// communicator that joined the job, and all communicators that are split from it, share one engine.
#pragma once

#include <memory>

#include "actors/channel/channel_manager.hpp"
#include "actors/inspect/inspector.hpp"
#include "actors/runtime/driver.hpp"
#include "algorithms/group.hpp"
#include "transport/join.hpp"

namespace troupe {

/// The id of the communicator that has all the job's ranks.
inline constexpr std::uint64_t first_communicator = 0;

class Engine {
 public:
  /// Blocks until every rank has joined.
  Engine(const JoinRequest& join_request, Settings chosen);

  /// Describes the communicator that has these ranks of the job, in this order, for planning its collectives.
  [[nodiscard]] Group group_of(const std::vector<int>& members) const;

  /// The address of the root at which the ranks met. Empty if they joined through a RootInfo.
  const RootAddress root;

  // The order of these members matters: the driver's thread must start after the others exist, and stop
  // first.
  const Settings settings;
  Loop loop;
  const std::unique_ptr<Network> network;
  /// Rank 0's configuration for choosing algorithms, which all ranks use. It always has a topology.
  const SelectionConfig policy;
  const std::unique_ptr<ChannelManager> channels;
  /// Serves `troupe status`, and writes traces and failure records.
  Inspector inspector;
  /// Decides which thread runs the loop, and owns the background progress thread.
  Driver driver;
};

}  // namespace troupe
