#include "transport/rendezvous/round_trip.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <map>

namespace troupe {

Seconds min_round_trip(int socket) {
  // glibc's `tcp_info` ends before the field `tcpi_min_rtt`, and the kernel's header clashes with glibc's.
  struct {
    std::array<std::byte, 148> earlier_fields;
    std::uint32_t min_rtt;
  } info{};
  socklen_t length = sizeof info;
  const bool known = getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &length) == 0 && info.min_rtt != ~0U;
  return std::chrono::microseconds(known ? info.min_rtt : 0);
}

Seconds job_round_trip(const Roster& roster, std::span<const Seconds> to_root) {
  std::map<int, Seconds> by_host;
  for (std::size_t rank = 0; rank < to_root.size(); ++rank) {
    Seconds& best = by_host.try_emplace(roster.ranks[rank].host, to_root[rank]).first->second;
    best = std::min(best, to_root[rank]);
  }
  if (by_host.size() < 2) return Seconds::zero();
  return std::ranges::max_element(by_host, {}, [](const auto& host) { return host.second; })->second;
}

}  // namespace troupe
