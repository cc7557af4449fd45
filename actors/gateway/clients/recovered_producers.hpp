// Handles the producers that were connected when the gateway last ran. The gateway's journal on disk has each
// one's queue and sequence number, so that it can reconnect and continue where it was.
#pragma once

#include "actors/gateway/clients/client.hpp"

namespace troupe::gateway {

/// The journal key of the state of the producer with this id.
std::string producer_key(std::uint64_t producer);

/// Called at startup. A producer that was in the middle of a stream counts as dead until it reconnects, so
/// that its stream cannot end as complete without it.
void await_recovered_producers(Graph& graph);
/// Erases the stored state of producers that are not among `clients`. Call it once their time to reconnect is
/// over.
void forget_recovered_producers(GatewayContext& context, const std::vector<std::shared_ptr<Client>>& clients);

}  // namespace troupe::gateway
