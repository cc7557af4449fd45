// Buffers that the two ends of a shared-memory link trade, so that each writes where it has just read.
//
// A line that a core has read is in its own cache. One that its peer has read must first be taken back, which
// costs up to several times the copy. So a large payload does not lie in its slot, but in a buffer that the
// slot's head names. The reader keeps that buffer, and leaves one from its hand in its place. A slot thus
// always has a buffer, and credits mean what they did.
//
// Where data flows one way, the writer has nothing that it has read. It then moves on through each buffer,
// and comes back to a line only when that has left the reader's own cache.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <troupe/error.hpp>

#include "transport/shm/ring.hpp"

namespace troupe::shm {

/// One end's part, which the channel's owner plays: it alone knows when it will write next.
class BufferExchange {
 public:
  /// A smaller payload lies behind its header, and is fetched together with it.
  static constexpr std::size_t min_bytes = 512;

  /// `first` is true at the end whose outgoing ring comes first.
  BufferExchange(std::byte* buffers, const Geometry& geometry, Ring out, Ring in, bool first)
      : buffers_(buffers),
        count_(buffer_count(geometry)),
        buffer_bytes_(geometry.slot_bytes),
        room_(geometry.slot_bytes),
        out_{out, first ? 0 : geometry.receive_depth + free_list_size},
        in_{in, first ? geometry.send_depth + free_list_size : 0} {
    for (std::uint32_t card = 0; card < free_list_size; ++card)
      hand_.at(card).buffer = out_.first_buffer + geometry.send_depth + card;
  }

  /// Payloads that fit keep to so much of each buffer.
  void limit_room(std::size_t room) { room_ = std::min(room, buffer_bytes_); }

  /// Where the next payload goes, if it has this size. That holds until `send`. The slot must be free.
  std::byte* claim(std::size_t slot, std::size_t bytes) {
    if (!claimed_ && warm_ > 0) claimed_ = newest_;
    return address(next_spot(slot, bytes));
  }
  /// Whether this end was the last to read the claimed buffer.
  [[nodiscard]] bool is_warm() const { return claimed_.has_value(); }

  /// Points the slot at what was claimed. The frame must follow.
  void send(std::size_t slot, std::size_t bytes) {
    const Spot spot = next_spot(slot, bytes);
    if (claimed_) {
      hand_[*claimed_] = read(out_, slot);
      if (*claimed_ == newest_) newest_ = (newest_ + free_list_size - 1) % free_list_size;
      --warm_;
      claimed_.reset();
    }
    write(out_, slot, spot);
  }

  /// Of a frame that has arrived.
  [[nodiscard]] const std::byte* payload(std::size_t slot, std::size_t bytes) const {
    const Spot spot = read(in_, slot);
    if (spot.line * line_bytes + bytes > buffer_bytes_) refuse();
    return address(spot);
  }

  /// Takes that frame's buffer, for the oldest in the hand. Once, before its release.
  void keep(std::size_t slot) {
    const std::uint32_t oldest = (newest_ + 1) % free_list_size;
    if (claimed_ == oldest) return;
    write(in_, slot, std::exchange(hand_[oldest], read(in_, slot)));
    newest_ = oldest;
    warm_ = std::min(warm_ + 1, free_list_size);
  }

 private:
  static constexpr std::size_t line_bytes = 64;
  /// A smaller payload loses more by coming to a new page each time.
  static constexpr std::size_t least_roaming_bytes = 8U << 10;
  static constexpr int line_shift = 16;
  static_assert(Geometry::max_slot_bytes / line_bytes <= 1U << line_shift);

  /// Where a payload starts, or the last one did.
  struct Spot {
    std::uint32_t buffer = 0;
    std::uint32_t line = 0;
  };

  struct Way {
    Ring ring;
    /// Its slots start with the buffers from this one on.
    std::uint32_t first_buffer;

    [[nodiscard]] std::uint32_t home(std::size_t slot) const {
      return first_buffer + static_cast<std::uint32_t>(slot);
    }
  };

  [[nodiscard]] Spot next_spot(std::size_t slot, std::size_t bytes) const {
    Spot spot = claimed_ ? hand_[*claimed_] : read(out_, slot);
    if (!claimed_ && bytes >= least_roaming_bytes)
      spot.line += static_cast<std::uint32_t>((bytes + line_bytes - 1) / line_bytes);
    if (spot.line * line_bytes + bytes > room_) spot.line = 0;
    return spot;
  }

  [[nodiscard]] std::byte* address(Spot spot) const {
    return buffers_ + spot.buffer * out_.ring.stride() + spot.line * line_bytes;
  }

  [[nodiscard]] Spot read(const Way& way, std::size_t slot) const {
    const std::uint32_t word = way.ring.head(slot).spot.load(std::memory_order_relaxed) ^ way.home(slot);
    const Spot spot{word % (1U << line_shift), word >> line_shift};
    if (spot.buffer >= count_) refuse();
    return spot;
  }

  static void write(const Way& way, std::size_t slot, Spot spot) {
    const std::uint32_t word = spot.line << line_shift | spot.buffer;
    way.ring.head(slot).spot.store(word ^ way.home(slot), std::memory_order_relaxed);
  }

  [[noreturn, gnu::cold, gnu::noinline]] static void refuse() {
    throw Error(ErrorCode::protocol, "a slot in shared memory points outside the link's buffers");
  }

  std::byte* buffers_;
  std::uint32_t count_;
  std::size_t buffer_bytes_;
  std::size_t room_;
  Way out_;
  Way in_;
  std::array<Spot, free_list_size> hand_{};
  /// Places in the hand, which is a ring: so many up to the newest were read here.
  std::uint32_t newest_ = 0;
  std::uint32_t warm_ = 0;
  std::optional<std::uint32_t> claimed_;
};

}  // namespace troupe::shm
