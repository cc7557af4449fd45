// How a process enters a job. Both functions block, and need no loop.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "messages/setup.hpp"
#include "platform/launcher.hpp"
#include "platform/settings.hpp"
#include "transport/network.hpp"

namespace asio {
class io_context;  // NOLINT(readability-identifier-naming): Asio's name
}

namespace troupe {

struct Ticket {
  Placement placement;
  /// The key of an invitation, whose maker runs the root. Without one, rank 0 does.
  std::string key;
  /// What rank 0 tells every rank.
  std::string policy{};
};

/// `patience` is the time for which the rank will still wait.
Hello make_hello(const Ticket& ticket, const Settings& settings, Seconds patience);

/// Ranks that use MMIO meet in their region.
inline bool needs_root(const Settings& settings) { return !settings.allows("mmio"); }

/// Meets the other ranks, and gives the means to reach them from `io`.
std::unique_ptr<Network> join_job(asio::io_context& io, const Ticket& ticket, const Settings& settings);

/// Starts a root in the background. It listens on a Unix socket, and on TCP if there are `hosts` to reach it
/// by.
Invitation invite(std::vector<std::string> hosts, const Settings& settings);

}  // namespace troupe
