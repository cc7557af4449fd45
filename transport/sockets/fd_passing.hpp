// Bytes with descriptors beside them, over a Unix socket.
#pragma once

#include <sys/socket.h>

#include <asio/buffer.hpp>
#include <asio/error.hpp>
#include <optional>
#include <span>
#include <vector>

#include "platform/os/system.hpp"

namespace troupe {

struct ReceivedData {
  static constexpr std::size_t max_descriptors = 3;

  std::size_t bytes = 0;
  std::vector<FileDescriptor> descriptors;
  /// Some were lost, because this process may open no more.
  bool truncated = false;
};

/// Gives the bytes that the socket took. The descriptors go with the first. `would_block` also means that
/// this user's processes have more descriptors on their way than `ulimit -n` allows.
std::size_t send_with_descriptors(int socket, asio::const_buffer bytes, std::span<const int> descriptors,
                                  asio::error_code& error);

/// Empty if nothing has come. Throws std::system_error at the end of the stream.
std::optional<ReceivedData> receive_with_descriptors(int socket, asio::mutable_buffer room);

}  // namespace troupe
