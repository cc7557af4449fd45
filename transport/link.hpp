// The one interface of all transports: slots that the peer reads, a doorbell, credits, notices, and windows.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "messages/channel.hpp"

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

/// Counts a link's frames both ways, and refuses a peer whose numbers don't add up.
class Ledger {
 public:
  explicit Ledger(Geometry geometry) : geometry_(geometry), headers_(geometry.receive_depth) {}

  [[nodiscard]] const Geometry& geometry() const { return geometry_; }
  [[nodiscard]] std::uint64_t credits() const { return geometry_.send_depth - (sent_ - freed_); }
  [[nodiscard]] std::uint64_t sent() const { return sent_; }
  [[nodiscard]] std::uint64_t freed() const { return freed_; }
  [[nodiscard]] std::uint32_t released() const { return released_; }
  [[nodiscard]] std::uint32_t next_sequence_in() const { return received_; }
  [[nodiscard]] std::uint32_t next_sequence_out() const { return static_cast<std::uint32_t>(sent_); }
  [[nodiscard]] std::size_t next_slot_out() const { return slot_out_; }
  [[nodiscard]] std::size_t next_slot_in() const { return slot_in_; }

  /// Numbers an outgoing frame, and gives its slot.
  std::size_t send(FrameHeader& header) {
    header.sequence = static_cast<std::uint32_t>(sent_++);
    header.freed = released_;
    return step(slot_out_, geometry_.send_depth);
  }

  /// Throws unless the frame is the next one, fits a slot, and has a slot to go to.
  void check(const FrameHeader& header) const {
    if (header.sequence != received_ || header.offset() + header.bytes > geometry_.slot_bytes ||
        received_ - released_ >= geometry_.receive_depth) {
      refuse(header);
    }
  }

  /// Takes a private copy of a checked header, which is kept until its slot is released.
  const FrameHeader* receive(const FrameHeader& header) {
    learn_freed(header.freed);
    ++received_;
    return &(headers_[step(slot_in_, geometry_.receive_depth)] = header);
  }

  void release() { ++released_; }

  /// False if it is old news: the count comes both with frames and apart from them.
  bool learn_freed(std::uint32_t count) {
    const auto gain = static_cast<std::int32_t>(count - static_cast<std::uint32_t>(freed_));
    if (gain <= 0) return false;
    if (static_cast<std::uint64_t>(gain) > sent_ - freed_) refuse_credit();
    freed_ += gain;
    return true;
  }

 private:
  static std::size_t step(std::size_t& slot, std::size_t depth) {
    const std::size_t current = slot;
    slot = current + 1 == depth ? 0 : current + 1;
    return current;
  }
  [[noreturn]] void refuse(const FrameHeader& header) const;
  [[noreturn]] static void refuse_credit();

  Geometry geometry_;
  std::uint64_t sent_ = 0;
  std::uint64_t freed_ = 0;
  std::uint32_t received_ = 0;
  std::uint32_t released_ = 0;
  std::size_t slot_out_ = 0;
  std::size_t slot_in_ = 0;
  std::vector<FrameHeader> headers_;
};

class Link {
 public:
  /// What a waiting loop must keep looking at, to see this link's frames promptly.
  enum class Watch : std::uint8_t { nothing, memory, sockets };

  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  virtual ~Link() = default;

  [[nodiscard]] virtual std::string_view transport() const = 0;
  [[nodiscard]] virtual Watch watch() const = 0;
  [[nodiscard]] virtual Outbox outbox() = 0;
  [[nodiscard]] const Ledger& ledger() const { return ledger_; }

  virtual void start(LinkObserver& observer) = 0;

  // The peer is sure to learn of these three only after `flush`.
  virtual void put(const FrameHeader& header) = 0;
  virtual void release() = 0;
  virtual void notify(const Notice& notice) = 0;
  /// Rings the doorbell, once for a batch.
  virtual void flush() = 0;

  // Windows. A link has those of these that its outbox's WindowPath calls for.

  /// Lets the peer reach the window, and sends it an Exposed. Sends nothing if it throws.
  virtual void expose(const std::shared_ptr<Segment>& window);
  virtual void withdraw(std::uint64_t /*window*/) {}
  virtual void put_from(const FrameHeader& header, Near payload);
  virtual void copy(const RemoteCopy& copy);
  /// From here on the link carries notices only, and touches no memory.
  virtual void sever() {}

  /// Reports what has arrived in memory.
  virtual void poll() {}
  /// The loop is about to sleep: from here to `disarm`, the peer must wake it. The loop polls once more.
  virtual void arm() {}
  virtual void disarm() {}

  /// `on_end` follows when the peer has all that was sent, or after `linger`.
  virtual void close(Seconds linger) = 0;

 protected:
  explicit Link(Geometry geometry) : ledger_(geometry) {}

  Ledger ledger_;
};

/// A rank's link to itself.
std::shared_ptr<Link> make_loopback_link(Geometry geometry);

}  // namespace troupe
