// All channels to one peer, on one wire. Links always take what comes, so none can hold up another.
#pragma once

#include <deque>
#include <map>

#include "messages/setup.hpp"
#include "transport/mmio/desk.hpp"
#include "transport/mmio/mmio_link.hpp"
#include "transport/mmio/pulse.hpp"
#include "transport/mmio/wire.hpp"

namespace troupe::mmio {

/// Only `poll` and `tend` call back.
class Trunk {
 public:
  using SetupHandler = std::function<void(std::uint64_t channel, SetupMessage)>;

  /// What `on_setup` throws ends the trunk.
  Trunk(Region& region, const Desk& desk, Pulse& pulse, int peer, SetupHandler on_setup);
  Trunk(const Trunk&) = delete;
  Trunk& operator=(const Trunk&) = delete;
  ~Trunk();

  /// Setup messages keep their order, and go before any link's bytes.
  void send(std::uint64_t channel, const SetupMessage& message);
  [[nodiscard]] bool has_output() const { return !setups_.empty() || !speakers_.empty(); }
  std::shared_ptr<Link> open(std::uint64_t channel, Geometry geometry);

  /// Takes what has come, and sends what had no room.
  void poll();
  /// Has each link catch up, or end if the trunk has.
  void tend();

  /// The first cause sticks.
  void end(const Error& cause);
  [[nodiscard]] const std::optional<Error>& ending() const { return ending_; }
  [[nodiscard]] bool was_cut() const { return wire_.was_cut(); }

  // For links.

  /// The link has bytes to send, or is closing.
  void carry(std::uint64_t channel);
  /// Forgets the link, if there is one, and tells the peer.
  void hang_up(std::uint64_t channel);
  void tend_soon();
  void before_sleep() { pulse_.before_sleep(); }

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

  const Desk& desk_;
  Pulse& pulse_;
  Wire wire_;
  SetupHandler on_setup_;
  /// A link takes itself out when it ends or is destroyed.
  std::map<std::uint64_t, MmioLink*> links_;
  std::deque<Setup> setups_;
  /// The channels with something to send, which take turns a slot at a time.
  std::vector<std::uint64_t> speakers_;
  std::string setup_so_far_;
  bool untended_ = false;
  std::optional<Error> ending_;
};

}  // namespace troupe::mmio
