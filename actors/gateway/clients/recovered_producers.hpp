// What a gateway remembers of the producers of its last run, so that they can go on where they were.
#pragma once

#include "actors/gateway/clients/client.hpp"

namespace troupe::gateway {

/// The key under which the journal keeps a producer's state.
std::string producer_key(std::uint64_t producer);

/// After a restart, the producers that were open count as dead until they come back.
void await_earlier_producers(Graph& graph);
/// Forgets those that are not among the clients, once they would have given up.
void forget_earlier_producers(GatewayContext& context, const std::vector<std::shared_ptr<Client>>& clients);

}  // namespace troupe::gateway
