// Builds the report that `troupe status` shows for a gateway (Troupe's message broker). The Gateway actor
// calls these functions on its own thread.
#pragma once

#include "actors/gateway/clients/client.hpp"

namespace troupe::gateway {

/// Finds the first cause of a stall. A Source, the actor that moves messages out of a queue or a producer,
/// may be blocked because the next queue is full, whose own Source is blocked too, and so on. This class
/// follows such a chain to its end. It caches its results, so make a new one for each report.
class BlockedByResolver {
 public:
  /// Returns the reason at the end of the chain, or an empty string if nothing is blocked. A chain can loop
  /// only through the dead-letter queue, and the text then says so.
  std::string resolve(BlockedBy blocked_by);

 private:
  std::map<const Source*, std::string> found_;
};

/// Returns the state of the queues, groups, channels, clients and routes as JSON. `folder` is where the
/// gateway keeps its files, and is only copied into the report.
std::string describe_status(Graph& graph, const std::vector<std::shared_ptr<Client>>& clients,
                            const std::string& folder);

/// Updates the message rates that the report shows. `elapsed` is the time since the last call.
void read_meters(Graph& graph, const std::vector<std::shared_ptr<Client>>& clients, Seconds elapsed);

}  // namespace troupe::gateway
