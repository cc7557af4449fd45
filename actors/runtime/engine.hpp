// All that one process has of one job, shared by the communicator that joined it and those split from that.
#pragma once

#include <memory>

#include "actors/channel/channel_manager.hpp"
#include "actors/inspect/inspector.hpp"
#include "actors/runtime/driver.hpp"
#include "algorithms/group.hpp"
#include "transport/join.hpp"

namespace troupe {

inline constexpr std::uint64_t first_communicator = 0;

class Engine {
 public:
  /// Blocks until every rank has joined.
  Engine(const JoinRequest& join_request, Settings chosen);

  /// The facts that a communicator of these job ranks plans by.
  [[nodiscard]] Group group_of(const std::vector<int>& members) const;

  /// Where the ranks met, unless they were invited.
  const RootAddress root;

  // The progress thread starts last, and stops first.
  const Settings settings;
  Loop loop;
  const std::unique_ptr<Network> network;
  const SelectionConfig policy;
  const std::unique_ptr<ChannelManager> channels;
  Inspector inspector;
  Driver driver;
};

}  // namespace troupe
