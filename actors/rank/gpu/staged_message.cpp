#include "actors/rank/gpu/staged_message.hpp"

namespace troupe {

StagedMessage::Needs StagedMessage::needs_of(std::size_t bytes, bool whole) {
  constexpr std::size_t mib = 1U << 20;
  if (whole || bytes <= 4 * mib) return {bytes, 1, 1};
  // A segment is whole chunks, so it may fall short of the slot by one.
  const std::size_t slot = std::clamp(std::bit_floor(bytes / 16), 2 * mib, 16 * mib);
  return {slot, 2, bytes / (slot - CommunicatorInfo::slot_bytes) + 1};
}

StagedMessage::StagedMessage(Call& call, std::size_t bytes, const Chunking& chunking,
                             std::size_t element_bytes)
    : gpu_(*call.gpu),
      is_send_(call.signature.kind == CallKind::send),
      buffer_(is_send_ ? call.input : call.output),
      bytes_(bytes),
      element_bytes_(element_bytes),
      turns_(bytes <= gpu_.slot_bytes ? chunking.turns : gpu_.slot_bytes / (chunking.chunk * element_bytes)),
      segment_bytes_(turns_ * chunking.chunk * element_bytes),
      segments_((chunking.turns - 1) / turns_ + 1) {
  buffer_.offsets = &slot_offset_;
}

void StagedMessage::post_copies() {
  cuda::StreamJob& job = *gpu_.job;
  for (; posted_ < std::min(segments_, moved_ + (is_send_ ? 2 : 0)) && job.can_post(); ++posted_) {
    const std::size_t skipped = posted_ * segment_bytes_;
    const std::size_t bytes = std::min(segment_bytes_, bytes_ - skipped);
    const cuda::Operand staged{cuda::address_of(slot(posted_)), 0, nullptr};
    is_send_ ? job.add_copy(gpu_.input.plus(skipped), staged, bytes)
             : job.add_copy(staged, gpu_.output.plus(skipped), bytes);
    batches_[posted_ % 2] = gpu_.post();
  }
  if (posted_ == segments_) gpu_.leave_job();
}

bool StagedMessage::can_move() const {
  return is_send_ ? has_copied(moved_) : moved_ < 2 || has_copied(moved_ - 2);
}

std::size_t StagedMessage::begin_move() {
  buffer_.data = slot(moved_);
  slot_offset_ = 0 - moved_ * segment_bytes_ / element_bytes_;
  return begun_++ * turns_;
}

}  // namespace troupe
