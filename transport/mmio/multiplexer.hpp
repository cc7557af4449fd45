// Lets all the links (logical connections) to one peer share a single pair of ring buffers in an MMIO region,
// the mapped memory that a job's ranks share.
#pragma once

#include <deque>
#include <map>

#include "messages/setup.hpp"
#include "transport/mmio/control_block.hpp"
#include "transport/mmio/mmio_link.hpp"
#include "transport/mmio/poll_timer.hpp"
#include "transport/mmio/ring_pair.hpp"

namespace troupe::mmio {

/// Carries the byte streams of the links to one peer, and the setup messages (greetings, and requests to open
/// a link) that the two ranks exchange. A link's `channel` is its id in the packets, and is the same at both
/// ends. A link always accepts what arrives for it, because its own flow control has reserved the room. So no
/// link can block another.
///
/// Link observers and the setup handler are called only from `poll` and `update_links`.
class Multiplexer {
 public:
  using SetupHandler = std::function<void(std::uint64_t channel, SetupMessage)>;

  /// `region`, `control_block` (which shows whether the job still owns the region) and `poll_timer` must
  /// outlive the multiplexer. `peer` is a rank. `on_setup` receives each setup message from the peer. If it
  /// throws, the multiplexer ends.
  Multiplexer(Region& region, const ControlBlock& control_block, PollTimer& poll_timer, int peer,
              SetupHandler on_setup);
  Multiplexer(const Multiplexer&) = delete;
  Multiplexer& operator=(const Multiplexer&) = delete;
  ~Multiplexer();

  /// Queues a setup message. Setup messages stay in order, and go ahead of the data of all links.
  void send(std::uint64_t channel, const SetupMessage& message);
  [[nodiscard]] bool has_output() const { return !setups_.empty() || !send_queue_.empty(); }
  /// Creates this end of a link. `geometry` gives the number and size of its buffers. Throws if the channel
  /// number is in use.
  std::shared_ptr<Link> open(std::uint64_t channel, Geometry geometry);

  /// Delivers the packets that have arrived, and sends output that was waiting for room in the ring.
  void poll();
  /// Lets each link deliver input that came before the link started, and time out a `close`. If the
  /// multiplexer has ended, ends each link.
  void update_links();

  /// Stops all traffic and tells the peer. The links end at the next `update_links`. Later calls do nothing.
  void end(const Error& cause);
  /// Empty until the multiplexer has ended.
  [[nodiscard]] const std::optional<Error>& end_cause() const { return end_cause_; }
  /// Whether the peer has ended its own multiplexer.
  [[nodiscard]] bool peer_disconnected() const { return rings_.peer_disconnected(); }

  // The remaining public functions are mainly for MmioLink.

  /// Reports that the link has bytes to send, or is closing.
  void schedule_send(std::uint64_t channel);
  /// Removes the link, if it exists, and tells the peer.
  void hang_up(std::uint64_t channel);
  /// Makes the next `poll` call `update_links`, and makes the timer poll soon.
  void schedule_update();
  /// The event loop is about to sleep, so from now on only the timer polls the region.
  void before_sleep() { poll_timer_.before_sleep(); }

 private:
  /// A setup message, or a hang-up (the news that a link is closed), that is waiting to be sent.
  struct Setup {
    std::uint64_t channel = 0;
    /// The encoded message, or empty for a hang-up.
    std::string text{};
    /// How many bytes of `text` have been sent. A long message takes several packets.
    std::size_t sent = 0;
  };

  /// Fills free slots of the outgoing ring, one packet to a slot. An error ends the multiplexer.
  void transmit();
  /// Sends one packet of the oldest entry of `setups_`.
  void send_setup();
  /// Sends one packet for the link whose turn it is in `send_queue_`.
  void send_stream();
  void dispatch(const Packet& packet);
  [[nodiscard]] std::shared_ptr<MmioLink> link_of(std::uint64_t channel) const;

  const ControlBlock& control_block_;
  PollTimer& poll_timer_;
  RingPair rings_;
  SetupHandler on_setup_;
  /// The open links, by channel number. A link removes itself when it ends or is destroyed.
  std::map<std::uint64_t, MmioLink*> links_;
  std::deque<Setup> setups_;
  /// The channels that have output. They take turns, one slot at a time.
  std::vector<std::uint64_t> send_queue_;
  /// The parts of an incoming setup message that have arrived.
  std::string setup_so_far_;
  bool needs_update_ = false;
  std::optional<Error> end_cause_;
};

}  // namespace troupe::mmio
