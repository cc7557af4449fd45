// Finds free TCP ports on which the two gateways (message brokers) of the example troupe-histogram connect to
// each other.
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <string>

#include "../pipeline/stages.hpp"

/// Reserves a free port on loopback, by binding a socket without listening. The kernel then never picks that
/// port for another socket. A gateway can still bind it by number, because both sockets set SO_REUSEADDR.
class ReservedPort {
 public:
  ReservedPort() : socket_(static_cast<int>(checked(socket(AF_INET, SOCK_STREAM, 0), "make a socket"))) {
    const int on = 1;
    setsockopt(socket_, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    address_.sin_family = AF_INET;
    address_.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    socklen_t size = sizeof address_;
    checked(bind(socket_, reinterpret_cast<sockaddr*>(&address_), size), "find a free port on loopback");
    checked(getsockname(socket_, reinterpret_cast<sockaddr*>(&address_), &size), "read a port's number");
  }
  ReservedPort(const ReservedPort&) = delete;
  ReservedPort& operator=(const ReservedPort&) = delete;
  ~ReservedPort() { close(socket_); }

  /// Returns the address as a JSON string, such as "127.0.0.1:40000" with its quotes.
  [[nodiscard]] std::string json() const {
    return "\"127.0.0.1:" + std::to_string(ntohs(address_.sin_port)) + '"';
  }

 private:
  int socket_;
  sockaddr_in address_{};
};
