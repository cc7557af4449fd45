// Unix sockets, for code that has no event loop.
#pragma once

#include <sys/socket.h>

#include <string_view>

#include "platform/os/system.hpp"

namespace troupe {

struct LocalConnection {
  /// Never blocks.
  FileDescriptor socket;
  /// 0 if it is connected; EAGAIN if the listener has more callers waiting than it can hold.
  int error_number = 0;
};

/// An abstract address starts with a zero byte.
LocalConnection connect_locally(std::string_view address);

/// Who made the other end. Throws if `socket` is no socket.
ucred peer_credentials(int socket);

}  // namespace troupe
