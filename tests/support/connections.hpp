// Raw sockets, with which a test acts as an unauthenticated peer or as an unrelated program.
#pragma once

#include <sys/socket.h>
#include <unistd.h>

#include <deque>
#include <vector>

namespace troupe::test {

/// A socket address of any family.
struct SocketAddress {
  [[nodiscard]] sockaddr* data() { return reinterpret_cast<sockaddr*>(&storage); }

  sockaddr_storage storage{};
  socklen_t length = sizeof storage;
};

/// Owns a stream socket. `number` is its descriptor.
struct RawSocket {
  explicit RawSocket(int family) : number(socket(family, SOCK_STREAM, 0)) {}
  RawSocket(const RawSocket&) = delete;
  ~RawSocket() { close(number); }

  int number;
};

/// The addresses of all the sockets on which this process listens.
std::vector<SocketAddress> own_listeners();

/// Lowers this process's limit on open files. The default is the limit that most systems set.
void limit_descriptors(unsigned count = 1024);

/// Opens 1,100 connections to an address and sends nothing on them. That is more than a server with the
/// default limit of open files could accept.
class IdleConnections {
 public:
  /// Raises this process's limit on open files, so that it can hold a few sets of connections. Returns false
  /// if it cannot.
  static bool make_room();
  explicit IdleConnections(SocketAddress address);

 private:
  std::deque<RawSocket> sockets_;
};

}  // namespace troupe::test
