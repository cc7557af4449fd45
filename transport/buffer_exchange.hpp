// A pool of payload buffers that the two ends of a link (a connection between two processes) pass back and
// forth, so that each end writes into memory that it has just read. Only the shared-memory link has one.
//
// Data crosses a link in frames. Each frame occupies one of a fixed ring of slots, from when the writer puts
// (sends) it until the reader releases it. The link's Geometry gives the number of slots in each direction
// (the "depth") and their size.
//
// Writing a cache line that this core has just read is cheap. Writing one that the peer's core has read can
// cost several times as much, because the line must first be taken from that core's cache. So a large payload
// does not go into its frame's slot, but into a buffer that the slot refers to. The reader keeps that buffer
// for its own next send, and leaves one of its spare buffers in the slot. Every slot thus always has a
// buffer, so a writer that has a free slot can always send.
//
// When data flows one way only, the writer has no buffer that it has read. It then starts each payload
// further into the slot's buffer, so that it returns to a line only after the line has left the reader's
// cache.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <optional>
#include <troupe/error.hpp>
#include <utility>

#include "messages/channel.hpp"

namespace troupe {

/// Where one direction of a link keeps its slots' buffer references: one shared word for each slot, which
/// starts as zero. Only the end that holds the slot may write the word: the writer until it puts the frame,
/// and then the reader until it releases the frame.
struct BufferRefs {
  [[nodiscard]] std::atomic<std::uint32_t>& at(std::size_t slot) const {
    return *reinterpret_cast<std::atomic<std::uint32_t>*>(first + slot * stride);
  }

  std::byte* first = nullptr;
  /// The distance in bytes from one slot to the next, and so from one word to the next. The pool is a
  /// separate area, but its buffers are as large as slots, so it uses the same stride.
  std::size_t stride = 0;
};

/// One end's state. The code that writes and reads the payloads (`Port`, in actors/channel/) makes the calls,
/// because the buffer must be chosen before a payload is written, and the link sees a frame only afterwards.
/// - To send: `claim`, write the payload, `attach_to_slot`, put the frame.
/// - To receive: `payload`, read it, `keep`, release the frame.
class BufferExchange {
 public:
  /// A smaller payload stays in its slot, where the reader fetches it together with the frame's header.
  static constexpr std::size_t min_bytes = 512;
  /// The spare buffers that each end has, besides one for each of its outgoing slots.
  static constexpr std::uint32_t spare_count = 4;

  /// How many buffers a link of this geometry needs, for both ends together.
  static std::uint32_t buffer_count(const Geometry& geometry) {
    return geometry.send_depth + geometry.receive_depth + 2 * spare_count;
  }

  /// `buffers` is the start of the shared pool. `out` and `in` are the references of this end's outgoing and
  /// incoming slots. `is_first_end` must be true at exactly one end, which starts with the lower-numbered
  /// buffers.
  BufferExchange(std::byte* buffers, const Geometry& geometry, BufferRefs out, BufferRefs in,
                 bool is_first_end)
      : buffers_(buffers),
        count_(buffer_count(geometry)),
        buffer_bytes_(geometry.slot_bytes),
        room_(geometry.slot_bytes),
        out_{out, is_first_end ? 0 : geometry.receive_depth + spare_count},
        in_{in, is_first_end ? geometry.send_depth + spare_count : 0} {
    for (std::uint32_t index = 0; index < spare_count; ++index)
      spares_.at(index).buffer = out_.first_buffer + geometry.send_depth + index;
  }

  /// Keeps each payload within the first `room` bytes of its buffer, which bounds the memory that is touched.
  /// A payload that is larger than `room` starts at the beginning of its buffer.
  void limit_room(std::size_t room) { room_ = std::min(room, buffer_bytes_); }

  /// Returns where to write the next payload, of up to `bytes`. That is in the spare buffer that this end
  /// read most recently, which is then "claimed", or in the slot's own buffer if no spare is warm. The
  /// address stays valid until `attach_to_slot`. `slot` is the next outgoing slot, which must be free.
  std::byte* claim(std::size_t slot, std::size_t bytes) {
    if (!claimed_ && warm_ > 0) claimed_ = newest_;
    return address(next_position(slot, bytes));
  }
  /// Whether `claim` chose a "warm" buffer: one that this end was the last to read, and that is therefore
  /// probably in this core's cache.
  [[nodiscard]] bool is_warm() const { return claimed_.has_value(); }

  /// Makes the slot refer to the address that `claim` returned for the same arguments. If that is in a spare
  /// buffer, the slot's old buffer becomes a spare. The caller must put the frame next.
  void attach_to_slot(std::size_t slot, std::size_t bytes) {
    const Position position = next_position(slot, bytes);
    if (claimed_) {
      spares_[*claimed_] = read(out_, slot);
      if (*claimed_ == newest_) newest_ = (newest_ + spare_count - 1) % spare_count;
      --warm_;
      claimed_.reset();
    }
    write(out_, slot, position);
  }

  /// The payload of the frame that has arrived in `slot`. Throws if the peer's reference is out of bounds.
  [[nodiscard]] const std::byte* payload(std::size_t slot, std::size_t bytes) const {
    const Position position = read(in_, slot);
    if (position.line * line_bytes + bytes > buffer_bytes_) refuse();
    return address(position);
  }

  /// Takes the buffer of the frame in `slot` as a warm spare, and leaves the oldest spare in the slot. It
  /// does nothing if the oldest is claimed, because an unfinished payload may be in it. Call it at most once
  /// for a frame, before the frame is released.
  void keep(std::size_t slot) {
    const std::uint32_t oldest = (newest_ + 1) % spare_count;
    if (claimed_ == oldest) return;
    write(in_, slot, std::exchange(spares_[oldest], read(in_, slot)));
    newest_ = oldest;
    warm_ = std::min(warm_ + 1, spare_count);
  }

 private:
  static constexpr std::size_t line_bytes = 64;
  /// Only payloads of at least this size advance through a buffer. A smaller one would lose more by touching
  /// a new page each time than it gained.
  static constexpr std::size_t min_advancing_bytes = 8U << 10;
  /// A reference has the buffer's number in its low bits, and the starting line above them.
  static constexpr int line_shift = 16;
  static_assert(Geometry::max_slot_bytes / line_bytes <= 1U << line_shift);

  /// A buffer, and the cache line in it at which its current or latest payload starts.
  struct Position {
    std::uint32_t buffer = 0;
    std::uint32_t line = 0;
  };

  struct Direction {
    BufferRefs refs;
    /// Slot n starts with buffer `first_buffer + n`. A reference is stored XOR that number, so that zeroed
    /// memory is a valid initial state.
    std::uint32_t first_buffer;

    [[nodiscard]] std::uint32_t initial_buffer(std::size_t slot) const {
      return first_buffer + static_cast<std::uint32_t>(slot);
    }
  };

  /// Where the next payload goes. In a claimed buffer, it overwrites the payload that was just read. In the
  /// slot's own buffer, it starts where the previous one did or, from `min_advancing_bytes` up, its own
  /// length further on. If it would then end beyond `room_`, it starts at line 0.
  [[nodiscard]] Position next_position(std::size_t slot, std::size_t bytes) const {
    Position position = claimed_ ? spares_[*claimed_] : read(out_, slot);
    if (!claimed_ && bytes >= min_advancing_bytes)
      position.line += static_cast<std::uint32_t>((bytes + line_bytes - 1) / line_bytes);
    if (position.line * line_bytes + bytes > room_) position.line = 0;
    return position;
  }

  [[nodiscard]] std::byte* address(Position position) const {
    return buffers_ + position.buffer * out_.refs.stride + position.line * line_bytes;
  }

  [[nodiscard]] Position read(const Direction& direction, std::size_t slot) const {
    const std::uint32_t word =
        direction.refs.at(slot).load(std::memory_order_relaxed) ^ direction.initial_buffer(slot);
    const Position position{word % (1U << line_shift), word >> line_shift};
    if (position.buffer >= count_) refuse();
    return position;
  }

  static void write(const Direction& direction, std::size_t slot, Position position) {
    const std::uint32_t word = position.line << line_shift | position.buffer;
    direction.refs.at(slot).store(word ^ direction.initial_buffer(slot), std::memory_order_relaxed);
  }

  [[noreturn, gnu::cold, gnu::noinline]] static void refuse() {
    throw Error(ErrorCode::protocol, "a slot in shared memory points outside the link's buffers");
  }

  std::byte* buffers_;
  std::uint32_t count_;
  std::size_t buffer_bytes_;
  std::size_t room_;
  Direction out_;
  Direction in_;
  /// A circular list that is always full. The `warm_` entries that end at index `newest_` were last read by
  /// this end.
  std::array<Position, spare_count> spares_{};
  std::uint32_t newest_ = 0;
  std::uint32_t warm_ = 0;
  /// The entry of `spares_` that the next payload will use. Empty if it will use the slot's own buffer.
  std::optional<std::uint32_t> claimed_;
};

}  // namespace troupe
