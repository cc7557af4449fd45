// The one interface of all transports: slots that the peer reads, a doorbell, credits, notices, and windows.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

#include "messages/channel.hpp"
#include "transport/flow_control.hpp"

namespace troupe {

/// Hears from a link during `poll` or from the I/O loop, never from inside another call on the link.
/// It may call the link in turn.
class LinkObserver {
 public:
  virtual void on_frame(Frame frame) = 0;
  /// `freed` has grown with no frame to carry the news.
  virtual void on_credit() = 0;
  /// So many reported copies have finished in all.
  virtual void on_copied(std::uint64_t /*count*/) {}
  /// Comes after every frame that was put before it.
  virtual void on_notice(Notice notice) = 0;
  /// Comes last, and once.
  virtual void on_end(const Error& cause) = 0;

 protected:
  ~LinkObserver() = default;
};

class Link {
 public:
  /// What a waiting loop must keep looking at, to see this link's frames promptly.
  enum class PollMode : std::uint8_t { nothing, memory, sockets };

  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  virtual ~Link() = default;

  [[nodiscard]] virtual std::string_view transport() const = 0;
  [[nodiscard]] virtual PollMode poll_mode() const = 0;
  [[nodiscard]] virtual Outbox outbox() = 0;
  [[nodiscard]] const FlowControl& flow_control() const { return flow_control_; }

  virtual void start(LinkObserver& observer) = 0;

  // The peer is sure to learn of these three only after `flush`.
  virtual void put(const FrameHeader& header) = 0;
  virtual void release() = 0;
  virtual void notify(const Notice& notice) = 0;
  /// Rings the doorbell, once for a batch.
  virtual void flush() = 0;

  // Windows. A link has those of these that its outbox's WindowPath calls for.

  /// Lets the peer reach the window, and sends it an Exposed. Sends nothing if it throws.
  virtual void expose(const std::shared_ptr<WindowMemory>& window);
  virtual void withdraw(std::uint64_t /*window*/) {}
  virtual void put_from(const FrameHeader& header, LocalAddress payload);
  virtual void copy(const RemoteCopy& copy);
  /// From here on the link carries notices only, and touches no memory.
  virtual void revoke_access() {}

  /// Reports what has arrived, without waiting for the I/O loop to.
  virtual void poll() {}
  /// The loop is about to sleep: from here to `disarm`, the peer must wake it. The loop polls once more.
  virtual void arm() {}
  virtual void disarm() {}

  /// `on_end` follows when the peer has all that was sent, or after `linger`.
  virtual void close(Seconds linger) = 0;

  /// The loop's mark on a link that it has listed.
  bool awaits_flush = false;

 protected:
  explicit Link(Geometry geometry) : flow_control_(geometry) {}

  FlowControl flow_control_;
};

/// A rank's link to itself.
std::shared_ptr<Link> make_loopback_link(Geometry geometry);

}  // namespace troupe
