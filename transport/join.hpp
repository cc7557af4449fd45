// How a process joins a job: it meets the other ranks, learns where they listen, and gets a Network with
// which to reach them. Ranks normally meet at a root, a small server that rank 0 runs until all have come
// (see rendezvous/root.hpp). Joining blocks the calling thread, and the event loop need not be running.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "messages/setup.hpp"
#include "platform/settings/launcher.hpp"
#include "transport/io_context.hpp"
#include "transport/network.hpp"
#include "transport/settings.hpp"

namespace troupe {

/// Which job to join, and as which rank.
struct JoinRequest {
  /// This process's rank, the job's size, and the root's address.
  Placement placement;
  /// The key from an Invitation, in which case the process that called `invite` runs the root. If it is
  /// empty, rank 0 runs the root.
  std::string key;
  /// On rank 0, the encoded SelectionConfig by which all ranks will choose algorithms.
  std::string policy{};
  /// If this rank is in a running job that is growing, that job's size before the growth; otherwise 0.
  int veterans = 0;
  /// The time limit for the join. The default is `Settings::timeout`.
  std::optional<Seconds> timeout{};
  /// If set, it is called every few milliseconds while the rank waits. It can throw to abandon the join.
  std::function<void()> check{};
  /// A rank whose job is growing passes its existing Presence, the socket that shows its host that it is
  /// alive. If that socket were closed, ranks that were left out of the old job would take this rank for
  /// dead, and go on by themselves.
  std::shared_ptr<Presence> presence{};
};

/// Describes this rank and its host. `time_left` is how much longer the rank will wait for the join.
Hello make_hello(const JoinRequest& join_request, const Settings& settings, Seconds time_left);

/// False if the settings choose a standalone transport, whose ranks meet in its own medium and have no root.
bool needs_root(const Settings& settings);

/// Where the ranks of a standalone transport meet, such as a device's path. Empty if the job has a root.
std::string standalone_meeting_place(const Settings& settings);

/// Blocks until every rank has joined. The returned network does its work on `io`.
std::unique_ptr<Network> join_job(asio::io_context& io, const JoinRequest& join_request,
                                  const Settings& settings);

/// Starts a root on a background thread, and returns what ranks need to join there. The root listens on a
/// Unix socket, and also on TCP if `hosts` gives names or addresses by which to reach it. `on_failure` runs
/// on the root's thread.
Invitation invite(std::vector<std::string> hosts, const Settings& settings,
                  std::function<void(const Error&)> on_failure = {});

}  // namespace troupe
