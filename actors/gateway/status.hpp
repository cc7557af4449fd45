// Builds the report that `troupe status` shows for a gateway.
#pragma once

#include "actors/gateway/clients/client.hpp"

namespace troupe::gateway {

/// Finds the root cause of a stall. A blocked source may be waiting for another source, and so on; this
/// follows the chain to its end. It caches its results, so make a new one for each report.
class BlockedByResolver {
 public:
  /// Returns the reason at the end of the chain, or an empty string if nothing is blocked.
  std::string resolve(BlockedBy blocked_by);

 private:
  std::map<const Source*, std::string> found_;
};

/// Returns the state of the queues, groups, channels, clients and routes as JSON. `folder` is the path of the
/// state folder.
std::string describe_status(Graph& graph, const std::vector<std::shared_ptr<Client>>& clients,
                            const std::string& folder);

/// Updates the message rates that the report shows. `elapsed` is the time since the last call.
void read_meters(Graph& graph, const std::vector<std::shared_ptr<Client>>& clients, Seconds elapsed);

}  // namespace troupe::gateway
