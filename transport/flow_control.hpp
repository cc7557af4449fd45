#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "messages/channel.hpp"

namespace troupe {

/// Counts a link's frames both ways, and refuses a peer whose numbers don't add up.
class FlowControl {
 public:
  explicit FlowControl(Geometry geometry) : geometry_(geometry), headers_(geometry.receive_depth) {}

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
    if (header.sequence != received_ || header.bytes > geometry_.slot_bytes ||
        received_ - released_ >= geometry_.receive_depth) {
      refuse(header);
    }
  }

  /// Takes a private copy of a checked header, which is kept until its slot is released.
  const FrameHeader* receive(const FrameHeader& header) {
    update_freed(header.freed);
    ++received_;
    return &(headers_[step(slot_in_, geometry_.receive_depth)] = header);
  }

  void release() { ++released_; }

  /// False if it is old news: the count comes both with frames and apart from them.
  bool update_freed(std::uint32_t count) {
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

}  // namespace troupe
