// What an operator sees of a gateway.
#pragma once

#include "actors/gateway/clients/client.hpp"

namespace troupe::gateway {

/// Follows blame to the endpoint at the end of its chain. It remembers, so it is for one moment only.
class BlockedByResolver {
 public:
  std::string resolve(BlockedBy blame);

 private:
  std::map<const Source*, std::string> found_;
};

/// As JSON.
std::string describe_status(Graph& graph, const std::vector<std::shared_ptr<Client>>& clients,
                            const std::string& folder);

void read_meters(Graph& graph, const std::vector<std::shared_ptr<Client>>& clients, Seconds elapsed);

}  // namespace troupe::gateway
