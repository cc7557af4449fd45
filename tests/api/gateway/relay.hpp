// A TCP proxy on loopback, which a test puts between two gateways (message brokers) in order to break their
// connection.
#pragma once

#include <atomic>
#include <list>
#include <mutex>
#include <thread>

#include "tests/api/gateway/support.hpp"

namespace troupe::test {

/// The configurations of two gateways, of which the sender forwards its queue "in" to the receiver's queue
/// "out". The sender connects to the receiver's address in `peers`, but the `Relay` listens there. The
/// receiver itself listens on `behind`.
struct RelayedChannel {
  /// These two return the JSON members of each gateway's file. `depth` is the capacity of its queue.
  [[nodiscard]] std::string sender(int depth = 128) const { return peers.keys(0, sender_keys(depth)); }
  [[nodiscard]] std::string receiver(int depth = 128) const {
    return peers.keys(1, "'listen': " + behind.address() + ", " + receiver_keys(depth));
  }

  /// Forces TCP, since shared memory would bypass the relay.
  ScopedVariable transport{"TROUPE_TRANSPORT", "tcp"};
  Peers peers;
  ReservedPort behind;
};

/// Forwards each connection from the sending gateway to the receiving one.
class Relay {
 public:
  explicit Relay(const RelayedChannel& channel);
  Relay(const Relay&) = delete;
  ~Relay();

  /// Closes the current connections, losing any data in transit. Returns how many there were.
  std::size_t cut();
  /// Keeps the current connections open, but stops forwarding their data.
  void silence();
  /// With `down`, closes the current connections, and turns new ones away until it is called with false.
  void set_down(bool down);

 private:
  /// One relayed connection. `near` is the sender's socket and `far` the receiver's, and one thread copies in
  /// each direction.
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
