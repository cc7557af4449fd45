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

/// Whether a peer's `user` is the effective user of this process. Never true if it `is_unmapped`.
bool is_own_user(uid_t user);

/// Whether a client may use the gateway `name`, whose process belongs to `user`. The trusted users are:
/// - the superuser, and the client's own user;
/// - those in TROUPE_GATEWAY_USERS, a comma-separated list of names or ids. Listing the overflow id trusts
///   every unmapped user;
/// - the user "troupe", as which Troupe's systemd service runs gateways;
/// - the owner of the folder /run/troupe/NAME, if only the superuser can create folders in /run/troupe. If
///   `name` is a socket's path, the socket must lie under that folder.
bool is_trusted(uid_t user, const std::string& name);

/// The access_denied error for an untrusted gateway. Its text explains how to trust that user.
Error untrusted_gateway(uid_t user, const std::string& name);

}  // namespace troupe::gateway
