#include "transport/join.hpp"

#include <algorithm>

#include "platform/host.hpp"
#include "platform/platform.hpp"
#include "transport/mmio/mmio_network.hpp"
#include "transport/rendezvous/join.hpp"

namespace troupe {

Hello make_hello(const Ticket& ticket, const Settings& settings, Seconds patience) {
  // JSON has no infinity.
  constexpr Seconds longest_patience{1e9};
  const HostFacts facts = read_host_facts();
  return {.rank = ticket.placement.rank,
          .size = ticket.placement.size,
          .strict = settings.strict,
          .patience = std::min(patience, longest_patience).count(),
          .transports = settings.transports,
          .machine = facts.machine,
          .host = facts.host,
          .cpus = facts.cpus,
          .cpu_quota = facts.cpu_quota,
          .cpu_quota_group = facts.cpu_quota_group,
          .numa_node = numa_node_of(facts.cpus),
          .policy = ticket.policy,
          .veterans = ticket.veterans};
}

std::unique_ptr<Network> join_job(asio::io_context& io, const Ticket& ticket, const Settings& settings) {
  if (settings.allows("mmio")) return mmio::join_in_region(io, ticket, settings);
  return join_at_root(io, ticket, settings);
}

}  // namespace troupe
