// Helpers for Unix sockets, for code that has no event loop.
#pragma once

#include <sys/socket.h>

#include <string_view>

#include "platform/os/system.hpp"

namespace troupe {

/// The result of an attempt to connect.
struct LocalConnection {
  /// The socket, in non-blocking mode. It is open even if the attempt failed.
  FileDescriptor socket;
  /// 0 if the socket is connected, or else the errno of connect(). EAGAIN means that the listener's backlog
  /// is full.
  int error_number = 0;
};

/// Connects a stream socket without blocking. `address` is a path, or an abstract address that starts with a
/// zero byte. Throws only if no socket can be created.
LocalConnection connect_locally(std::string_view address);

/// Returns the pid, user and group of the process at the other end (SO_PEERCRED). Throws if `socket` is not a
/// socket.
ucred peer_credentials(int socket);

}  // namespace troupe
