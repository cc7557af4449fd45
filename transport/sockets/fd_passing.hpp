// Sends and receives bytes with file descriptors attached (SCM_RIGHTS) over a Unix socket. Neither call waits
// for the socket. The shared-memory transport uses them to give a peer its memfds and its eventfd.
#pragma once

#include <sys/socket.h>

#include <asio/buffer.hpp>
#include <asio/error.hpp>
#include <optional>
#include <span>
#include <vector>

#include "platform/os/system.hpp"

namespace troupe {

/// The result of one read.
struct ReceivedData {
  static constexpr std::size_t max_descriptors = 3;

  /// How many bytes were stored in the caller's buffer.
  std::size_t bytes = 0;
  std::vector<FileDescriptor> descriptors;
  /// True if descriptors were lost because this process has reached its limit on open files.
  bool truncated = false;
};

/// Returns how many bytes the socket accepted. The descriptors travel with the first byte. The error
/// `would_block` means either that the socket is full, or that this user's processes have more descriptors in
/// flight than `ulimit -n` allows.
std::size_t send_with_descriptors(int socket, asio::const_buffer bytes, std::span<const int> descriptors,
                                  asio::error_code& error);

/// Reads into `room`, and returns nullopt if nothing has arrived. Throws std::system_error at the end of the
/// stream.
std::optional<ReceivedData> receive_with_descriptors(int socket, asio::mutable_buffer room);

}  // namespace troupe
