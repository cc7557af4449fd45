// A TCP relay on loopback, whose connections a test can cut.
#pragma once

#include <atomic>
#include <list>
#include <mutex>
#include <thread>

#include "tests/api/gateway/support.hpp"

namespace troupe::test {

/// The keys of a channel's two gateways, where the sender reaches the receiver only through a relay.
struct RelayedChannel {
  [[nodiscard]] std::string sender(int depth = 128) const { return peers.keys(0, sender_keys(depth)); }
  [[nodiscard]] std::string receiver(int depth = 128) const {
    return peers.keys(1, "'listen': " + behind.address() + ", " + receiver_keys(depth));
  }

  ScopedVariable transport{"TROUPE_TRANSPORT", "tcp"};
  Peers peers;
  ReservedPort behind;
};

class Relay {
 public:
  explicit Relay(const RelayedChannel& detour);
  Relay(const Relay&) = delete;
  ~Relay();

  /// Closes the connections that it has, with whatever is on the way. Gives their number.
  std::size_t cut();
  /// The connections that it has stay open, but pass nothing on.
  void silence();
  /// Cuts, and turns connections away until `down` is false again.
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
