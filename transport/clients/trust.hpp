// Decides which users' gateways (message brokers) a client may connect to. The client checks the user id that
// the kernel reports for the other end of its socket. The check is needed because a gateway can read
// everything that its clients send, and any user on the host can start a gateway under any name.
#pragma once

#include <sys/types.h>

#include <string>
#include <troupe/error.hpp>

namespace troupe::gateway {

/// Whether `user` is the overflow id (usually 65534) inside a user namespace. The kernel shows every user
/// that has no mapping in the namespace under that id, so it identifies nobody.
bool is_unmapped(uid_t user);

/// Whether a peer's `user` is certainly the user of this process.
bool is_own_user(uid_t user);

/// Whether a client may use a gateway that `user` runs under `name`, which may be a socket's path. The
/// trusted users are the superuser, the client's own user, those in TROUPE_GATEWAY_USERS, the user "troupe"
/// of the systemd unit, and the owner of the gateway's folder in /run/troupe. That last rule applies only if
/// nobody but the superuser can create folders there.
bool is_trusted(uid_t user, const std::string& name);

/// The access_denied error for an untrusted gateway. Its text explains how to trust that user.
Error untrusted_gateway(uid_t user, const std::string& name);

}  // namespace troupe::gateway
