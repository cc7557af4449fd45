#include "transport/registry.hpp"

#include <algorithm>
#include <array>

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

const Transport* standalone_transport(const Settings& settings) {
  const std::vector<const Transport*> allowed = transports_named(settings.transports);
  const auto found = std::ranges::find_if(allowed, &Transport::is_standalone);
  return found == allowed.end() ? nullptr : *found;
}

TransportCosts job_costs(std::span<const std::string> names) {
  const std::vector<const Transport*> transports = transports_named(names);
  const auto copying =
      std::ranges::find_if(transports, [](const Transport* each) { return !each->costs.shares_memory; });
  TransportCosts costs = copying == transports.end() ? TransportCosts() : (*copying)->costs;
  costs.shares_memory = !transports.empty() && transports.front()->costs.shares_memory;
  return costs;
}

}  // namespace troupe
