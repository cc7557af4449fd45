// Used by the Gateway actor after a restart, for the producers that were connected when it last ran. The
// journal, the key-value part of the gateway's state on disk, has each producer's queue and the number of its
// last accepted message. So a producer can reconnect and continue where it was.
#pragma once

#include "actors/gateway/clients/client.hpp"

namespace troupe::gateway {

/// The journal key of the state of the producer with this id.
std::string producer_key(std::uint64_t producer);

/// Called at startup. A producer that had sent messages, but not yet the marker that ends its stream, counts
/// as dead until it reconnects. Otherwise consumers could be told that a stream with missing messages is
/// complete.
void await_recovered_producers(Graph& graph);
/// Erases the stored state of producers that are not among `clients`, the connected ones. The Gateway actor
/// calls it shortly after TROUPE_RECONNECT_TIMEOUT has passed, when the producers have stopped retrying.
void forget_recovered_producers(GatewayContext& context, const std::vector<std::shared_ptr<Client>>& clients);

}  // namespace troupe::gateway
