// Whose gateways a client trusts. A gateway reads all that its clients send, and any user can take any name.
#pragma once

#include <sys/types.h>

#include <string>
#include <troupe/error.hpp>

namespace troupe::gateway {

/// True for the overflow id in a user namespace, where it stands for every user that has no mapping.
bool is_unmapped(uid_t user);

/// Whether a peer's `user` is certainly the user of this process.
bool is_own_user(uid_t user);

/// Whether a client may use the gateway that `user` runs under `name`, which may be a socket's path.
bool is_trusted(uid_t user, const std::string& name);

/// The error for a gateway that is not trusted.
Error untrusted_gateway(uid_t user, const std::string& name);

}  // namespace troupe::gateway
