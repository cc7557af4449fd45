// Credit-based flow control. Every kind of link (connection between two ranks or gateways) uses it, so that a
// sender never sends a frame of data for which the receiver has no buffer.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "messages/channel.hpp"

namespace troupe {

/// Counts the frames that one end of a link has sent and received, and checks the peer's numbers against
/// them.
///
/// Each direction has a fixed number of slots (buffers), which are used in turn. The Geometry gives that
/// number as `send_depth` and `receive_depth`. Sending a frame takes one slot and so uses one credit. The
/// receiver releases the slot when it has read the frame, and reports its total of released slots, which
/// gives the credit back. For example, with 4 slots, 6 frames sent and 3 released, 1 credit is left. Only the
/// low 32 bits of each count go on the wire, where they wrap.
class FlowControl {
 public:
  explicit FlowControl(Geometry geometry) : geometry_(geometry), headers_(geometry.receive_depth) {}

  [[nodiscard]] const Geometry& geometry() const { return geometry_; }
  /// How many more frames may be sent now.
  [[nodiscard]] std::uint64_t credits() const { return geometry_.send_depth - (sent_ - freed_); }
  [[nodiscard]] std::uint64_t sent() const { return sent_; }
  /// How many of this end's frames the peer has released.
  [[nodiscard]] std::uint64_t freed() const { return freed_; }
  /// How many of the peer's frames this end has released.
  [[nodiscard]] std::uint32_t released() const { return released_; }
  /// Frames are numbered from 0 in each direction. This is the number that the next incoming frame must have.
  [[nodiscard]] std::uint32_t next_sequence_in() const { return received_; }
  [[nodiscard]] std::uint32_t next_sequence_out() const { return static_cast<std::uint32_t>(sent_); }
  /// The index of the slot that the next outgoing frame will use.
  [[nodiscard]] std::size_t next_slot_out() const { return slot_out_; }
  [[nodiscard]] std::size_t next_slot_in() const { return slot_in_; }

  /// Counts an outgoing frame, and returns its slot. It sets the header's `sequence` to the frame's number,
  /// and its `freed` to `released()`, so every frame also returns credit. The caller must have a credit.
  std::size_t send(FrameHeader& header) {
    header.sequence = static_cast<std::uint32_t>(sent_++);
    header.freed = released_;
    return step(slot_out_, geometry_.send_depth);
  }

  /// Throws a protocol error unless an incoming frame is the next in sequence, fits in a slot, and has a free
  /// slot.
  void check(const FrameHeader& header) const {
    if (header.sequence != received_ || header.bytes > geometry_.slot_bytes ||
        received_ - released_ >= geometry_.receive_depth) {
      refuse(header);
    }
  }

  /// Counts an incoming frame that has passed `check`. Returns a private copy of its header, which the peer
  /// cannot change, and which stays valid until the frame's slot is released.
  const FrameHeader* receive(const FrameHeader& header) {
    update_freed(header.freed);
    ++received_;
    return &(headers_[step(slot_in_, geometry_.receive_depth)] = header);
  }

  /// Releases the slot of the oldest received frame.
  void release() { ++released_; }

  /// Records the peer's total of released slots. Returns false if the total has not grown, which is normal,
  /// because the peer sends it both in frame headers and in separate messages. Throws if the total covers
  /// frames that were never sent.
  bool update_freed(std::uint32_t count) {
    const auto gain = static_cast<std::int32_t>(count - static_cast<std::uint32_t>(freed_));
    if (gain <= 0) return false;
    if (static_cast<std::uint64_t>(gain) > sent_ - freed_) refuse_credit();
    freed_ += gain;
    return true;
  }

 private:
  /// Advances `slot` around a ring of `depth` slots, and returns its old value.
  static std::size_t step(std::size_t& slot, std::size_t depth) {
    const std::size_t current = slot;
    slot = current + 1 == depth ? 0 : current + 1;
    return current;
  }
  /// This and `refuse_credit` throw the protocol errors of `check` and `update_freed`.
  [[noreturn]] void refuse(const FrameHeader& header) const;
  [[noreturn]] static void refuse_credit();

  Geometry geometry_;
  std::uint64_t sent_ = 0;
  std::uint64_t freed_ = 0;
  std::uint32_t received_ = 0;
  std::uint32_t released_ = 0;
  std::size_t slot_out_ = 0;
  std::size_t slot_in_ = 0;
  /// The copies that `receive` returns, one for each incoming slot.
  std::vector<FrameHeader> headers_;
};

}  // namespace troupe
