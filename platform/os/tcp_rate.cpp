#include "platform/os/tcp_rate.hpp"

// The C library's own tcp_info lacks the delivery rate, and its header cannot be included beside this one.
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/socket.h>

namespace troupe {

TcpRate read_tcp_rate(int socket) {
  tcp_info info{};
  socklen_t length = sizeof info;
  getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &length);
  return {static_cast<double>(info.tcpi_delivery_rate),
          info.tcpi_delivery_rate > 0 && info.tcpi_delivery_rate_app_limited == 0};
}

}  // namespace troupe
