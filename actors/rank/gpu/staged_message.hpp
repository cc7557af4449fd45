// Moves a message between GPU memory and pinned host memory, from where the Messenger sends and receives it
// like any other. A small message is one segment. A large one passes through two slots in turn, so that the
// GPU copies one segment while the link moves another.
#pragma once

#include "actors/rank/gpu/gpu_call.hpp"
#include "algorithms/chunking.hpp"
#include "messages/call.hpp"

namespace troupe {

/// A segment is "copied" by the GPU, and "moved" by the link. A send copies each segment and then moves it,
/// and a receive does the opposite.
class StagedMessage {
 public:
  /// What the calling thread must provide for a buffer of some size.
  struct Needs {
    std::size_t slot_bytes;
    std::size_t slots;
    std::size_t batches;
  };
  /// `whole` makes the message one segment, whatever its size.
  static Needs needs_of(std::size_t bytes, bool whole);

  /// The call's buffer must point at the first slot. `bytes` is the message's size, and `chunking` how a
  /// rendezvous would cut it.
  StagedMessage(Call& call, std::size_t bytes, const Chunking& chunking, std::size_t element_bytes);

  /// Gives the GPU the copies that can start, and releases the stream after the last.
  void post_copies();
  /// Whether the link can move the whole message while the stream is busy with earlier work.
  [[nodiscard]] bool fits_in_slots() const { return segments_ <= 2; }

  /// Whether the next segment's slot is ready for the link.
  [[nodiscard]] bool can_move() const;
  /// Points the call's buffer at that slot, and returns the segment's first turn. The link then moves `turns`
  /// turns, and the owner calls `end_move`.
  std::size_t begin_move();
  [[nodiscard]] std::size_t turns() const { return turns_; }
  [[nodiscard]] bool is_moving() const { return begun_ > moved_; }
  void end_move() { begun_ = ++moved_; }
  [[nodiscard]] bool is_moved() const { return moved_ == segments_; }
  [[nodiscard]] bool is_copied() const {
    return posted_ == segments_ && gpu_.job->has_run(gpu_.last_batch());
  }

 private:
  [[nodiscard]] std::byte* slot(std::size_t segment) const {
    return gpu_.slots + segment % 2 * gpu_.slot_bytes;
  }
  [[nodiscard]] bool has_copied(std::size_t segment) const {
    return segment < posted_ && gpu_.job->has_run(batches_[segment % 2]);
  }

  GpuCall& gpu_;
  bool is_send_;
  CallBuffer& buffer_;
  std::size_t bytes_;
  std::size_t element_bytes_;
  std::size_t turns_;
  std::size_t segment_bytes_;
  std::size_t segments_;
  /// Where the message would start in the current slot, in elements. It wraps around below 0.
  std::size_t slot_offset_ = 0;
  // Counts of segments.
  std::size_t posted_ = 0;
  std::size_t begun_ = 0;
  std::size_t moved_ = 0;
  /// The latest batch of each slot.
  std::array<std::uint32_t, 2> batches_{};
};

}  // namespace troupe
