// How a process enters a job. Joining blocks, and needs no loop.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "messages/setup.hpp"
#include "platform/settings/launcher.hpp"
#include "platform/settings/settings.hpp"
#include "transport/io_context.hpp"
#include "transport/network.hpp"

namespace troupe {

struct JoinRequest {
  Placement placement;
  /// The key of an invitation, whose maker runs the root. Without one, rank 0 does.
  std::string key;
  /// What rank 0 tells every rank.
  std::string policy{};
  /// As in a Hello.
  int veterans = 0;
  /// Unset, it is that of the settings.
  std::optional<Seconds> timeout{};
  /// Is called every few milliseconds while the rank waits, and throws to give the join up.
  std::function<void()> check{};
  /// A rank that grows its job keeps the one it has. Ranks that were left out of the old job would take its
  /// end for this rank's death, and go on by themselves.
  std::shared_ptr<Presence> presence{};
};

/// `patience` is the time for which the rank will still wait.
Hello make_hello(const JoinRequest& join_request, const Settings& settings, Seconds patience);

/// Ranks that use MMIO meet in their region.
inline bool needs_root(const Settings& settings) { return !settings.allows("mmio"); }

/// Meets the other ranks, and gives the means to reach them from `io`.
std::unique_ptr<Network> join_job(asio::io_context& io, const JoinRequest& join_request,
                                  const Settings& settings);

/// Starts a root in the background. It listens on a Unix socket, and on TCP if there are `hosts` to reach it
/// by. `on_failure` runs on its thread.
Invitation invite(std::vector<std::string> hosts, const Settings& settings,
                  std::function<void(const Error&)> on_failure = {});

}  // namespace troupe
