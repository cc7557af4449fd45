#include "transport/join.hpp"

#include <unistd.h>

#include <algorithm>

#include "platform/machine/host_info.hpp"
#include "platform/machine/platform.hpp"
#include "transport/registry.hpp"
#include "transport/rendezvous/joiner.hpp"
#include "transport/sockets/keys.hpp"

namespace troupe {
namespace {

// Process ids repeat between hosts and containers, and a forked child inherits the random part.
std::uint64_t process_token() {
  static const std::uint64_t random_part = std::hash<std::string>()(random_token());
  return random_part + static_cast<std::uint64_t>(getpid());
}

}  // namespace

Hello make_hello(const JoinRequest& join_request, const Settings& settings, Seconds time_left) {
  // A timeout of `never` is infinite, which JSON cannot represent.
  constexpr Seconds max_wait{1e9};
  const HostInfo info = read_host_info();
  return {
      .rank = join_request.placement.rank,
      .size = join_request.placement.size,
      .strict = settings.strict,
      .time_left = std::min(time_left, max_wait).count(),
      .transports = settings.transports,
      .machine = info.machine,
      .host = info.host,
      .cpus = info.cpus,
      .cpu_quota = info.cpu_quota,
      .cpu_quota_group = info.cpu_quota_group,
      .numa_node = numa_node_of(info.cpus),
      .selection = join_request.selection,
      .members_before_grow = join_request.members_before_grow,
      .live_jobs = join_request.sharing != nullptr ? join_request.sharing->offers() : std::vector<LiveJob>(),
      .process = process_token()};
}

bool needs_root(const Settings& settings) { return standalone_transport(settings) == nullptr; }

std::string standalone_meeting_place(const Settings& settings) {
  const Transport* const transport = standalone_transport(settings);
  return transport == nullptr ? "" : transport->standalone.meeting_place(settings);
}

std::unique_ptr<Network> join_job(asio::io_context& io, const JoinRequest& join_request,
                                  const Settings& settings) {
  if (const Transport* transport = standalone_transport(settings))
    return transport->standalone.join(io, join_request, settings);
  return join_at_root(io, join_request, settings);
}

}  // namespace troupe
