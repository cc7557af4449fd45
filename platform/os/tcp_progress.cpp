#include "platform/os/tcp_progress.hpp"

// The C library's own tcp_info lacks these counters, and its header cannot be included beside this one.
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>

namespace troupe {

TcpProgress read_tcp_progress(int socket) {
  tcp_info info{};
  socklen_t length = sizeof info;
  getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &length);
  return {.bytes = info.tcpi_bytes_acked,
          .busy_time = std::chrono::microseconds(info.tcpi_busy_time),
          .stalled_time = std::chrono::microseconds(info.tcpi_rwnd_limited),
          .is_saturated = info.tcpi_delivery_rate > 0 && info.tcpi_delivery_rate_app_limited == 0,
          .unanswered_tries = std::max(info.tcpi_retransmits, info.tcpi_probes),
          .path_mtu = static_cast<int>(info.tcpi_pmtu)};
}

}  // namespace troupe
