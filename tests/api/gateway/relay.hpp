// A TCP proxy on loopback, which a test puts between two gateways in order to break their connection.
#pragma once

#include <atomic>
#include <list>
#include <mutex>
#include <thread>

#include "tests/api/gateway/support.hpp"

namespace troupe::test {

/// The configuration keys of two gateways that are joined by a gateway channel. The sender dials the
/// receiver's address in `peers`, where the `Relay` listens. The receiver itself listens on `behind`.
struct RelayedChannel {
  [[nodiscard]] std::string sender(int depth = 128) const { return peers.keys(0, sender_keys(depth)); }
  [[nodiscard]] std::string receiver(int depth = 128) const {
    return peers.keys(1, "'listen': " + behind.address() + ", " + receiver_keys(depth));
  }

  ScopedVariable transport{"TROUPE_TRANSPORT", "tcp"};
  Peers peers;
  ReservedPort behind;
};

/// Forwards each connection from the sending gateway to the receiving one.
class Relay {
 public:
  explicit Relay(const RelayedChannel& detour);
  Relay(const Relay&) = delete;
  ~Relay();

  /// Closes the current connections, losing any data in transit. Returns how many there were.
  std::size_t cut();
  /// Keeps the current connections open, but stops forwarding their data.
  void silence();
  /// With `down`, closes the current connections, and turns new ones away until it is called with false.
  void set_down(bool down);

 private:
  struct Link {
    Link(int near_socket, int far_socket) : near(near_socket), far(far_socket) {}
    Link(const Link&) = delete;
    ~Link();

    int near;
    int far;
    std::atomic<bool> silent = false;
    std::thread forth, back;
  };

  void accept_links(std::uint16_t target);
  static void copy(const Link& link, int from, int to);

  int listener_;
  std::mutex mutex_;
  bool down_ = false;
  std::list<Link> links_;
  std::thread acceptor_;
};

}  // namespace troupe::test
