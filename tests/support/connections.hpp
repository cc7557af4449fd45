// Raw sockets, with which a test plays a stranger or another program.
#pragma once

#include <sys/socket.h>
#include <unistd.h>

#include <deque>
#include <vector>

namespace troupe::test {

struct SocketAddress {
  [[nodiscard]] sockaddr* data() { return reinterpret_cast<sockaddr*>(&storage); }

  sockaddr_storage storage{};
  socklen_t length = sizeof storage;
};

struct RawSocket {
  explicit RawSocket(int family) : number(socket(family, SOCK_STREAM, 0)) {}
  RawSocket(const RawSocket&) = delete;
  ~RawSocket() { close(number); }

  int number;
};

/// Where this process listens.
std::vector<SocketAddress> own_listeners();

/// Leaves this process the common limit of 1,024 descriptors, or else the given one.
void limit_descriptors(unsigned count = 1024);

/// More connections than a process with that limit could hold. They say nothing.
class IdleConnections {
 public:
  /// False if this process cannot have enough descriptors for a few of these.
  static bool make_room();
  explicit IdleConnections(SocketAddress address);

 private:
  std::deque<RawSocket> sockets_;
};

}  // namespace troupe::test
