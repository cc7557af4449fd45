#include "transport/join.hpp"

#include <algorithm>

#include "platform/machine/host_info.hpp"
#include "platform/machine/platform.hpp"
#include "transport/mmio/mmio_network.hpp"
#include "transport/rendezvous/joiner.hpp"

namespace troupe {

Hello make_hello(const JoinRequest& join_request, const Settings& settings, Seconds patience) {
  // JSON has no infinity.
  constexpr Seconds longest_patience{1e9};
  const HostInfo facts = read_host_info();
  return {.rank = join_request.placement.rank,
          .size = join_request.placement.size,
          .strict = settings.strict,
          .patience = std::min(patience, longest_patience).count(),
          .transports = settings.transports,
          .machine = facts.machine,
          .host = facts.host,
          .cpus = facts.cpus,
          .cpu_quota = facts.cpu_quota,
          .cpu_quota_group = facts.cpu_quota_group,
          .numa_node = numa_node_of(facts.cpus),
          .policy = join_request.policy,
          .veterans = join_request.veterans};
}

std::unique_ptr<Network> join_job(asio::io_context& io, const JoinRequest& join_request,
                                  const Settings& settings) {
  if (settings.allows("mmio")) return mmio::join_in_region(io, join_request, settings);
  return join_at_root(io, join_request, settings);
}

}  // namespace troupe
