// Reads and writes on descriptors that other processes share, and may have made non-blocking.
#pragma once

#include <poll.h>

#include <cerrno>
#include <cstddef>
#include <string_view>

#include "platform/os/system.hpp"

namespace troupe::cli {

/// What a pipe holds by default.
inline constexpr std::size_t stream_block_bytes = 64U << 10;

inline bool is_ready(int stream, short event, int milliseconds) {
  pollfd request{.fd = stream, .events = event, .revents = 0};
  return poll(&request, 1, milliseconds) > 0;
}

/// Repeats `call`, a read or a write, until it has moved some bytes, met the end, or failed.
template <class Call>
std::size_t transfer(int stream, short event, std::string_view doing, Call call) {
  constexpr int no_limit = -1;
  long result = 0;
  while ((result = call()) == -1 && (errno == EAGAIN || errno == EINTR)) is_ready(stream, event, no_limit);
  return checked(result, doing);
}

}  // namespace troupe::cli
