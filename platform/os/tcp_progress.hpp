// Asks the kernel how a TCP socket is getting on with delivering its data.
#pragma once

#include <cstdint>
#include <troupe/options.hpp>

namespace troupe {

struct TcpProgress {
  /// The bytes that the peer's host has acknowledged, and the time for which the socket has had some that it
  /// had not. Their increases give the rate. The kernel's own figure for that covers only the last round
  /// trip, in which a traffic shaper's burst can make it hundreds of times too high.
  std::uint64_t bytes = 0;
  Seconds busy_time{};
  /// The part of `busy_time` in which the peer had no room, because its process was not reading.
  Seconds stalled_time{};
  /// True if the network set the latest rate. Otherwise the sender had too little to send, and the path may
  /// be faster.
  bool is_saturated = false;
  /// How many times in a row the kernel has tried again, with no answer from the peer's host.
  int unanswered_tries = 0;
  /// The largest packet that the kernel believes the path to carry, in bytes.
  int path_mtu = 0;
};

/// All is 0 for a socket that is closed.
TcpProgress read_tcp_progress(int socket);

}  // namespace troupe
