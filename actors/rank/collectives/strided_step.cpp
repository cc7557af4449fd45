#include "actors/rank/collectives/strided_step.hpp"

#include "platform/kernels/strided_layout.hpp"

namespace troupe {

StridedStep::StridedStep(const Call& call, const ResolvedStep& step, std::span<kernels::Source> sources,
                         std::span<kernels::Sink> sinks, kernels::Sink* output_sink)
    : call_(call), step_(step), sources_(sources), sinks_(sinks) {
  for (const ResolvedOperand& sink : step.sinks) {
    if (strided_buffer(sink) == nullptr) continue;
    strided_sink_ = output_sink;
    sink_offset_ = sink.bytes;
  }
}

const CallBuffer* StridedStep::strided_buffer(const ResolvedOperand& operand) const {
  const Place place = operand.operand.place;
  if (place != Place::input && place != Place::output) return nullptr;
  const CallBuffer& buffer = place == Place::input ? call_.input : call_.output;
  return buffer.layout != nullptr ? &buffer : nullptr;
}

bool StridedStep::copy_directly() {
  if (!step_.copies || sinks_.size() != 1) return false;
  const CallBuffer* const from = strided_buffer(step_.sources[0]);
  if ((from != nullptr) == (strided_sink_ != nullptr)) return false;
  if (from != nullptr) {
    from->layout->pack(from->data, step_.sources[0].bytes, {sinks_[0].data, step_.bytes});
  } else {
    call_.output.layout->unpack(call_.output.data, sink_offset_, {sources_[0].data, step_.bytes});
  }
  return true;
}

void StridedStep::pack(std::vector<std::byte>& chunks) {
  // There is a chunk for the input, and one for the output. The kernels allow a sink to be a source too.
  if (chunks.size() < 2 * step_.bytes) chunks.resize(2 * step_.bytes);
  std::byte* const output_chunk = chunks.data() + step_.bytes;
  for (std::size_t i = 0; i < sources_.size(); ++i) {
    const CallBuffer* const buffer = strided_buffer(step_.sources[i]);
    if (buffer == nullptr) continue;
    std::byte* const chunk = buffer == &call_.input ? chunks.data() : output_chunk;
    buffer->layout->pack(buffer->data, step_.sources[i].bytes, {chunk, step_.bytes});
    sources_[i].data = chunk;
  }
  if (strided_sink_ != nullptr) *strided_sink_ = {output_chunk, false, false};
}

void StridedStep::unpack() {
  if (strided_sink_ != nullptr)
    call_.output.layout->unpack(call_.output.data, sink_offset_, {strided_sink_->data, step_.bytes});
}

}  // namespace troupe
