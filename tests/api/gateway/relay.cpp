#include "tests/api/gateway/relay.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <system_error>

namespace troupe::test {
namespace {

constexpr int yes = 1;

int new_socket() {
  const int made = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  setsockopt(made, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  setsockopt(made, IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
  return made;
}

sockaddr_in loopback(std::uint16_t port) {
  return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

}  // namespace

Relay::Link::~Link() {
  shutdown(near, SHUT_RDWR);
  shutdown(far, SHUT_RDWR);
  forth.join();
  back.join();
  close(near);
  close(far);
}

Relay::Relay(const RelayedChannel& channel) : listener_(new_socket()) {
  const sockaddr_in address = loopback(channel.peers.port(1).number());
  if (bind(listener_, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      listen(listener_, 16) != 0)
    throw std::system_error(errno, std::generic_category(), "listen as a relay");
  acceptor_ = std::thread(&Relay::accept_links, this, channel.behind.number());
}

Relay::~Relay() {
  shutdown(listener_, SHUT_RDWR);
  acceptor_.join();
  close(listener_);
  cut();
}

std::size_t Relay::cut() {
  const std::lock_guard lock(mutex_);
  const std::size_t count = links_.size();
  links_.clear();
  return count;
}

void Relay::silence() {
  const std::lock_guard lock(mutex_);
  for (Link& link : links_) link.silent = true;
}

void Relay::set_down(bool down) {
  const std::lock_guard lock(mutex_);
  down_ = down;
  links_.clear();
}

void Relay::accept_links(std::uint16_t target) {
  const sockaddr_in address = loopback(target);
  for (;;) {
    const int near = accept4(listener_, nullptr, nullptr, SOCK_CLOEXEC);
    if (near < 0 && (errno == EINTR || errno == ECONNABORTED)) continue;
    if (near < 0) return;
    const int far = new_socket();
    const std::lock_guard lock(mutex_);
    if (down_ || connect(far, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
      close(near);
      close(far);
      continue;
    }
    Link& link = links_.emplace_back(near, far);
    link.forth = std::thread(copy, std::cref(link), near, far);
    link.back = std::thread(copy, std::cref(link), far, near);
  }
}

void Relay::copy(const Link& link, int from, int to) {
  std::vector<char> buffer(64U << 10);
  for (ssize_t count = 0; (count = recv(from, buffer.data(), buffer.size(), 0)) > 0;) {
    if (link.silent) continue;
    if (::send(to, buffer.data(), count, MSG_NOSIGNAL) != count) break;
  }
  if (!link.silent) shutdown(to, SHUT_RDWR);
}

}  // namespace troupe::test
