#include "actors/rank/gpu/segments.hpp"

namespace troupe {

Segments::Segments(const Call& call, int rank, const Chunking& chunking, int blocks, std::size_t piece_bytes)
    : call_(&call),
      rank_(rank),
      chunking_(chunking),
      blocks_(blocks),
      piece_bytes_(piece_bytes),
      count_(chunking.block == 0 ? 1 : (chunking.block * call.unit_bytes() - 1) / piece_bytes + 1) {}

GpuRange Segments::block(Place place, int index) const {
  const bool is_input = place == Place::input;
  const CallBuffer& buffer = is_input ? call_->input : call_->output;
  const Pattern pattern = pattern_of(call_->signature.kind);
  const int root = call_->signature.root();
  // A broadcast has one buffer, which is the root's input and every other rank's output.
  const bool is_used = pattern == Pattern::broadcast ? is_input == (rank_ == root)
                                                     : is_input || receives(pattern, rank_, root, index);
  if (!is_used || buffer.bytes == 0 || (buffer.single && index != rank_)) return {};

  const std::size_t* const counts =
      buffer.counts != nullptr ? buffer.counts : (is_input ? call_->output : call_->input).counts;
  const std::size_t offset = buffer.single               ? 0
                             : buffer.offsets != nullptr ? buffer.offsets[index]
                                                         : index * chunking_.block;
  return {(is_input ? call_->gpu->input : call_->gpu->output).plus(offset * call_->unit_bytes()),
          (counts != nullptr ? counts[index] : chunking_.elements_in(index)) * call_->unit_bytes()};
}

void Segments::copy_in(std::size_t segment, cuda::Address slot) const {
  for (int index = 0; index < blocks_; ++index) {
    const GpuRange from = piece(Place::input, index, segment);
    call_->gpu->job->add_copy(from.start, in_slot(slot, index), from.bytes);
  }
}

void Segments::copy_out(std::size_t segment, cuda::Address slot) const {
  for (int index = 0; index < blocks_; ++index) {
    const GpuRange to = piece(Place::output, index, segment);
    call_->gpu->job->add_copy(in_slot(slot, index), to.start, to.bytes);
  }
}

}  // namespace troupe
