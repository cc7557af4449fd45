// Stops clients from using up the file descriptors of a gateway (Troupe's message broker). Its listener
// checks each new request here. As descriptors run short, new producers are refused first, so that consumers
// can still connect and drain the queues. New consumers are refused next, so that the gateway can always open
// its log files and answer its operator.
#pragma once

#include "messages/gateway.hpp"

namespace troupe::gateway {

/// Throws an Error with the code `limit` if too few descriptors are free for this kind of request. A producer
/// needs a quarter of the process's limit to be free (at most 2,048), and a consumer 1/32 (at most 256).
/// Other requests always pass.
void check_descriptor_reserve(Request::Kind kind);

}  // namespace troupe::gateway
