// Cuts the GPU buffers of a collective into segments, which pass one at a time through a staging buffer, so
// that the staging buffer's size does not depend on the call's.
//
// A plan sees a buffer as numbered blocks (algorithms/chunking.hpp). Segment k has the k-th piece of every
// block, and those pieces lie one after another in a slot of the staging buffer.
#pragma once

#include "actors/rank/gpu/gpu_call.hpp"
#include "algorithms/chunking.hpp"
#include "messages/call.hpp"

namespace troupe {

/// Some bytes of GPU memory.
struct GpuRange {
  /// The part that starts `skipped` bytes in, and has up to `limit` bytes.
  [[nodiscard]] GpuRange slice(std::size_t skipped, std::size_t limit) const {
    return {start.plus(skipped), std::min(bytes - std::min(bytes, skipped), limit)};
  }

  cuda::Operand start{};
  std::size_t bytes = 0;
};

class Segments {
 public:
  Segments() = default;
  /// `chunking` gives the sizes of the `blocks`, and a segment has up to `piece_bytes` of each.
  Segments(const Call& call, int rank, const Chunking& chunking, int blocks, std::size_t piece_bytes);

  [[nodiscard]] std::size_t piece_bytes() const { return piece_bytes_; }
  /// The number of segments in which this rank has data. It is at least 1.
  [[nodiscard]] std::size_t count() const { return count_; }

  /// A whole block of the input or the output. It is empty if the rank does not read or write it.
  [[nodiscard]] GpuRange block(Place place, int index) const;
  /// A segment's piece of such a block.
  [[nodiscard]] GpuRange piece(Place place, int index, std::size_t segment) const {
    return block(place, index).slice(segment * piece_bytes_, piece_bytes_);
  }
  /// Where a block's piece lies in the slot at this address.
  [[nodiscard]] cuda::Operand in_slot(cuda::Address slot, int index) const {
    return {slot, index * piece_bytes_, nullptr};
  }

  // These add the copies of one segment to the job's next batch.
  void copy_in(std::size_t segment, cuda::Address slot) const;
  void copy_out(std::size_t segment, cuda::Address slot) const;

 private:
  const Call* call_ = nullptr;
  int rank_ = 0;
  Chunking chunking_;
  int blocks_ = 0;
  std::size_t piece_bytes_ = 0;
  std::size_t count_ = 0;
};

}  // namespace troupe
