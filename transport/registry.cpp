#include "transport/registry.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "platform/os/log.hpp"

namespace troupe {

#define REGISTER(constant) extern const Transport constant;  // NOLINT(bugprone-macro-parentheses): a name
#include "transport/registry.def"
#undef REGISTER

TransportList registered_transports() {
  static constexpr std::array transports{
#define REGISTER(constant) &(constant),
#include "transport/registry.def"
#undef REGISTER
  };
  return transports;
}

std::vector<const Transport*> transports_named(std::span<const std::string> names) {
  std::vector<const Transport*> found;
  for (const std::string& name : names) {
    for (const Transport* transport : registered_transports()) {
      if (transport->name == name) found.push_back(transport);
    }
  }
  return found;
}

bool allows_socket(const Settings& settings, SocketKind kind) {
  return std::ranges::any_of(transports_named(settings.transports),
                             [&](const Transport* transport) { return transport->listens_on(kind); });
}

bool allows_plain_ip(const Settings& settings) {
  return std::ranges::any_of(transports_named(settings.transports), &Transport::needs_only_ip);
}

const Transport* standalone_transport(const Settings& settings) {
  const std::vector<const Transport*> allowed = transports_named(settings.transports);
  const auto found = std::ranges::find_if(allowed, &Transport::is_standalone);
  return found == allowed.end() ? nullptr : *found;
}

std::vector<std::string> find_devices(TransportList allowed, const Settings& settings, bool spans_hosts) {
  std::vector<std::string> found;
  for (const Transport* transport : allowed) {
    if (transport->needs_only_ip() || (transport->costs.shares_memory && !spans_hosts)) break;
    if (!transport->over_socket.needs_device) continue;
    try {
      if (transport->probe != nullptr) transport->probe(settings);
      found.emplace_back(transport->name);
    } catch (const Error& error) {
      // If the user can fix the cause, the first link that falls back warns of it.
      log(LogLevel::info, fmt::format("not planning for {}: {}", transport->name, error.what()));
    }
  }
  return found;
}

TransportCosts job_costs(const Roster& roster) {
  std::vector<const Transport*> transports = transports_named(roster.transports);
  std::erase_if(transports, [&](const Transport* transport) {
    const auto lacks_device = [&](const RosterEntry& rank) {
      return std::ranges::count(rank.address.transports_with_device, transport->name) == 0;
    };
    return transport->over_socket.needs_device && std::ranges::any_of(roster.ranks, lacks_device);
  });
  const auto copying =
      std::ranges::find_if(transports, [](const Transport* each) { return !each->costs.shares_memory; });
  TransportCosts costs = copying == transports.end() ? TransportCosts() : (*copying)->costs;
  costs.shares_memory = !transports.empty() && transports.front()->costs.shares_memory;
  return costs;
}

}  // namespace troupe
