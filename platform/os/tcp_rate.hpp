// Asks the kernel how fast a TCP socket delivers its data.
#pragma once

namespace troupe {

struct TcpRate {
  double bytes_per_second = 0;
  /// True if the network set this rate. Otherwise the sender had too little to send, and the path may be
  /// faster.
  bool is_saturated = false;
};

/// The kernel's latest measurement, which is 0 for a socket that is closed or has not sent anything.
TcpRate read_tcp_rate(int socket);

}  // namespace troupe
