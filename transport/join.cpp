#include "transport/join.hpp"

#include "platform/host.hpp"
#include "platform/platform.hpp"
#include "transport/mmio/mmio_network.hpp"
#include "transport/rendezvous/join.hpp"

namespace troupe {

Hello make_hello(const Ticket& ticket, const Settings& settings, Seconds patience) {
  const HostFacts facts = read_host_facts();
  return {ticket.placement.rank,
          ticket.placement.size,
          settings.strict,
          patience.count(),
          settings.transports,
          facts.machine,
          facts.host,
          facts.cpus,
          facts.cpu_quota,
          facts.cpu_quota_group,
          numa_node_of(facts.cpus),
          ticket.policy};
}

std::unique_ptr<Network> join_job(asio::io_context& io, const Ticket& ticket, const Settings& settings) {
  if (settings.allows("mmio")) return mmio::join_in_region(io, ticket, settings);
  return join_at_root(io, ticket, settings);
}

}  // namespace troupe
