// The interface that every transport implements. A Link is one end of an ordered connection between two ranks
// or two gateways. A channel actor (actors/channel/) holds the link, and drives it for its "owner", the rank
// or gateway that uses the connection.
//
// A link carries frames and notices. A frame is a header and a payload, and occupies one of a fixed number of
// slots (buffers) until the receiver releases it. Each release gives the sender a credit for another frame.
// (A TCP link gives credit earlier, within a window that grows.) A notice is a small control message that
// needs no slot. Some links can also reach the peer's windows, which are blocks of memory that a rank has
// allocated for its peers to read and write directly.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

#include "messages/channel.hpp"
#include "transport/flow_control.hpp"
#include "transport/outbox.hpp"

namespace troupe {

/// Receives a link's events. They come during `poll` or from the event loop, and `on_credit` and
/// `on_polling_resumed` also from `flush`. None comes from inside any other call on the link, so the observer
/// may safely call the link.
class LinkObserver {
 public:
  /// The frame stays valid until it is released.
  virtual void on_frame(Frame frame) = 0;
  /// More credit is available (see `Link::flow_control`). Credit that comes in a frame's header gives only
  /// `on_frame`.
  virtual void on_credit() = 0;
  /// `count` is the total number of finished `Link::copy` calls that had `reported` set. They finish in
  /// order.
  virtual void on_copied(std::uint64_t /*count*/) {}
  /// The link is in use again after `Link::suspend_polling`, and must be polled from now on.
  virtual void on_polling_resumed() {}
  /// A notice arrives after every frame that was put before it.
  virtual void on_notice(Notice notice) = 0;
  /// The last event, which comes exactly once, also if the peer vanishes.
  virtual void on_end(const Error& cause) = 0;

 protected:
  ~LinkObserver() = default;
};

/// The sockets or queue pairs behind links whose `poll_mode` is `sockets` or `device`. Many links can share
/// them, so the loop polls and arms this once, in place of each link.
class SocketPoller {
 public:
  /// As `Link::poll` and `Link::arm`, for all the links.
  virtual void poll() = 0;
  virtual void arm() = 0;

  /// Kept by the loop: how many of the links that it watches have this poller.
  int watched_links = 0;

 protected:
  ~SocketPoller() = default;
};

/// Only the thread that is running the event loop calls a link, and no call may block.
class Link {
 public:
  /// What a busy-waiting loop has to poll to see this link's frames promptly. With `memory`, `poll` only
  /// reads memory; with `sockets`, the `socket_poller` makes a system call, and with `device` it does not.
  /// With `nothing`, the loop need not poll, because Asio's events are enough.
  enum class PollMode : std::uint8_t { nothing, memory, sockets, device };

  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  virtual ~Link() = default;

  /// The transport's name, for logs and `troupe status`.
  [[nodiscard]] virtual std::string_view transport() const = 0;
  [[nodiscard]] virtual PollMode poll_mode() const = 0;
  /// Required if `poll_mode` is `sockets` or `device`. It lives at least as long as the link.
  [[nodiscard]] virtual SocketPoller* socket_poller() { return nullptr; }
  /// Where the owner writes the payloads of outgoing frames.
  [[nodiscard]] virtual Outbox outbox() = 0;
  [[nodiscard]] const FlowControl& flow_control() const { return flow_control_; }

  /// Begins to report to the observer, including whatever has arrived before this call. The link keeps the
  /// reference until it has called `on_end` or is destroyed.
  virtual void start(LinkObserver& observer) = 0;

  // A link may hold back `put`, `release` and `notify` until the next `flush`.

  /// Sends the next outbox slot, whose payload has been written, as a frame. It needs a credit.
  virtual void put(const FrameHeader& header) = 0;
  /// Gives the oldest received frame's slot back to the peer.
  virtual void release() = 0;
  virtual void notify(const Notice& notice) = 0;
  /// Sends what was held back, and wakes the peer if it is asleep.
  virtual void flush() = 0;

  // Direct access to windows. `outbox().windows` says what a link supports. If the peer maps windows
  // (`mapped`), the link implements only `expose`. With `rdma`, it also implements `withdraw`, `put_from`,
  // `copy` and `revoke_access`. The defaults of `expose`, `put_from` and `copy` throw.

  /// Gives the peer access to the window, and sends it a WindowExposed notice. Sends nothing if it throws.
  virtual void expose(const std::shared_ptr<WindowMemory>& window);
  /// Forgets the exposed window that has this id.
  virtual void withdraw(std::uint64_t /*window*/) {}
  /// Like `put`, but takes the payload from an exposed window.
  virtual void put_from(const FrameHeader& header, LocalAddress payload);
  /// Starts an RDMA read or write. `on_copied` follows if `copy.reported` is set.
  virtual void copy(const RemoteCopy& copy);
  /// Ends the peer's RDMA access to this end's memory. A rank whose communicator has failed calls it, so that
  /// peers cannot touch memory that the program reuses. The link then carries notices only.
  virtual void revoke_access() {}

  /// Reports what has arrived, without waiting for an event from Asio.
  virtual void poll() {}
  /// The loop is about to sleep. Until `disarm`, anything that arrives must wake it. The loop polls once more
  /// after this call, so nothing that arrived earlier is missed.
  virtual void arm() {}
  virtual void disarm() {}
  /// A loop with many links in memory calls this now and then, while they are not armed. A link that has been
  /// idle since the last call may return true. It is then neither polled nor armed until
  /// `on_polling_resumed`.
  virtual bool suspend_polling() { return false; }

  /// Starts closing. `on_end` follows when the peer has received all that was sent, or after `linger`.
  virtual void close(Seconds linger) = 0;

  /// Set by the loop while the link is in its list of links to flush.
  bool awaits_flush = false;

 protected:
  /// `geometry` gives the number of slots in each direction, and their size.
  explicit Link(Geometry geometry) : flow_control_(geometry) {}

  FlowControl flow_control_;
};

/// Makes a link whose frames and notices come back to the same end, for a rank that sends to itself.
std::shared_ptr<Link> make_loopback_link(Geometry geometry);

}  // namespace troupe
