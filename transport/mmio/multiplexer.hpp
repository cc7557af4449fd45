// All channels to one peer, on one wire. Links always take what comes, so none can hold up another.
#pragma once

#include <deque>
#include <map>

#include "messages/setup.hpp"
#include "transport/mmio/control_block.hpp"
#include "transport/mmio/mmio_link.hpp"
#include "transport/mmio/poll_timer.hpp"
#include "transport/mmio/ring_pair.hpp"

namespace troupe::mmio {

/// Only `poll` and `update_links` call back.
class Multiplexer {
 public:
  using SetupHandler = std::function<void(std::uint64_t channel, SetupMessage)>;

  /// What `on_setup` throws ends the trunk.
  Multiplexer(Region& region, const ControlBlock& control_block, PollTimer& poll_timer, int peer,
              SetupHandler on_setup);
  Multiplexer(const Multiplexer&) = delete;
  Multiplexer& operator=(const Multiplexer&) = delete;
  ~Multiplexer();

  /// Setup messages keep their order, and go before any link's bytes.
  void send(std::uint64_t channel, const SetupMessage& message);
  [[nodiscard]] bool has_output() const { return !setups_.empty() || !speakers_.empty(); }
  std::shared_ptr<Link> open(std::uint64_t channel, Geometry geometry);

  /// Takes what has come, and sends what had no room.
  void poll();
  /// Has each link catch up, or end if the trunk has.
  void update_links();

  /// The first cause sticks.
  void end(const Error& cause);
  [[nodiscard]] const std::optional<Error>& end_cause() const { return end_cause_; }
  [[nodiscard]] bool peer_disconnected() const { return rings_.peer_disconnected(); }

  // For links.

  /// The link has bytes to send, or is closing.
  void schedule_send(std::uint64_t channel);
  /// Forgets the link, if there is one, and tells the peer.
  void hang_up(std::uint64_t channel);
  void schedule_update();
  void before_sleep() { poll_timer_.before_sleep(); }

 private:
  struct Setup {
    std::uint64_t channel = 0;
    /// Empty to hang up.
    std::string text{};
    std::size_t sent = 0;
  };

  void transmit();
  void send_setup();
  void send_stream();
  void dispatch(const Packet& packet);
  [[nodiscard]] std::shared_ptr<MmioLink> link_of(std::uint64_t channel) const;

  const ControlBlock& control_block_;
  PollTimer& poll_timer_;
  RingPair rings_;
  SetupHandler on_setup_;
  /// A link takes itself out when it ends or is destroyed.
  std::map<std::uint64_t, MmioLink*> links_;
  std::deque<Setup> setups_;
  /// The channels with something to send, which take turns a slot at a time.
  std::vector<std::uint64_t> speakers_;
  std::string setup_so_far_;
  bool untended_ = false;
  std::optional<Error> end_cause_;
};

}  // namespace troupe::mmio
