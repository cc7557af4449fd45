// Keeps a gateway's last descriptors for those who can relieve it: producers are refused first, so that
// consumers can still drain the queues, and consumers next, so that the log and the operator are never shut
// out.
#pragma once

#include "messages/gateway.hpp"

namespace troupe::gateway {

/// Throws `limit` if serving a request of this kind would use the reserve.
void check_descriptor_reserve(Request::Kind kind);

}  // namespace troupe::gateway
