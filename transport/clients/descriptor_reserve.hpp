// Stops clients from using up a gateway's file descriptors. As descriptors run short, new producers are
// refused first, so that consumers can still connect and drain the queues. New consumers are refused next, so
// that the gateway can always open its log files and answer its operator.
#pragma once

#include "messages/gateway.hpp"

namespace troupe::gateway {

/// Throws a `limit` error if too few descriptors are free to accept a client with this kind of request.
void check_descriptor_reserve(Request::Kind kind);

}  // namespace troupe::gateway
