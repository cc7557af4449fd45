#include "actors/rank/execution.hpp"

namespace troupe {

void Execution::begin(const Call& call, const Program& program, const Signature& signature) {
  call_ = &call;
  program_ = &program;
  signature_ = signature;
  cursor_ = {};
  if (program.plan->scratch_cells == 0) return;
  cell_bytes_ = program.schedule.chunk * std::max(program.element_bytes, program.reduction.accumulator_bytes);
  const std::size_t bytes = program.plan->scratch_cells * cell_bytes_;
  if (!scratch_ || scratch_.get_deleter().bytes < bytes) scratch_ = map_private(bytes);
}

bool Execution::advance() {
  return cursor_.advance(
      *program_->plan, program_->schedule, [this](const Step& step) { return elements_in(step); },
      [this](const Step& step, const Slice& slice) { return run(step, slice); });
}

bool Execution::run(const Step& step, const Slice& slice) {
  const std::span<const Operand> sources = program_->plan->sources(step);
  const std::span<const Operand> sinks = program_->plan->sinks(step);
  if (signature_.collective == Collective::all_to_allv) signature_.count = elements_in(step);

  if (!find_sources(sources, slice) || !find_sinks(sinks, slice)) return false;
  if (policy_ != nullptr) {
    compute_by_policy(sinks, slice.count);
  } else if (slice.count > 0) {
    compute(slice.count);
  }

  for (const Operand& source : sources) {
    if (source.place == Place::peer) ports_.at(lane_, source.index).release();
  }
  for (const Operand& sink : sinks) {
    if (sink.place != Place::peer) continue;
    ports_.at(lane_, sink.index).put(FrameKind::chunk, signature_, bytes_of(sink, slice.count));
  }
  return true;
}

bool Execution::find_sources(std::span<const Operand> sources, const Slice& slice) {
  sources_.clear();
  for (const Operand& source : sources) {
    if (source.place != Place::peer) {
      sources_.emplace_back(address(source, slice), source.partial);
      continue;
    }
    Port& port = ports_.at(lane_, source.index);
    const Frame* const frame = port.front();
    if (frame == nullptr) return stall(port, false);
    const FrameHeader& header = *frame->header;
    if (header.kind != FrameKind::chunk || header.signature != signature_ ||
        header.bytes != bytes_of(source, slice.count)) [[unlikely]] {
      return stall(port, true);
    }
    sources_.emplace_back(frame->payload, source.partial);
  }
  return true;
}

bool Execution::find_sinks(std::span<const Operand> sinks, const Slice& slice) {
  sinks_.clear();
  policy_ = nullptr;
  for (const Operand& sink : sinks) {
    if (sink.place != Place::peer) {
      sinks_.emplace_back(address(sink, slice), sink.partial,
                          program_->streaming && sink.place == Place::output);
      continue;
    }
    Port& port = ports_.at(lane_, sink.index);
    if (!port.can_put()) return stall(port, false);
    const std::size_t bytes = bytes_of(sink, slice.count);
    if (policy_ == nullptr) policy_ = port.store_policy(bytes);
    sinks_.emplace_back(port.slot(bytes), sink.partial, false);
  }
  return true;
}

// The first peer in shared memory decides for all.
void Execution::compute_by_policy(std::span<const Operand> sinks, std::size_t count) {
  const auto [streaming, timed] = policy_->choose();
  for (std::size_t i = 0; i < sinks.size(); ++i) {
    const Operand& sink = sinks[i];
    if (sink.place == Place::peer &&
        ports_.at(lane_, sink.index).store_policy(bytes_of(sink, count)) != nullptr) {
      sinks_[i].streaming = streaming;
    }
  }
  const Clock::time_point start = timed ? Clock::now() : Clock::time_point();
  compute(count);
  if (!timed) return;
  policy_->learn(streaming, Seconds(Clock::now() - start).count() /
                                static_cast<double>(count * program_->element_bytes));
}

void Execution::compute(std::size_t count) {
  if (sources_.size() == 1 && !sources_[0].partial && std::ranges::none_of(sinks_, &kernels::Sink::partial)) {
    kernels::copy(sources_[0].data, sinks_, count * program_->element_bytes);
  } else {
    program_->reduction.run(sources_, sinks_, count, ports_.size());
  }
}

std::size_t Execution::elements_in(const Step& step) const {
  const std::size_t* const in = call_->input.counts;
  const std::size_t* const out = call_->output.counts;
  if (in == nullptr && out == nullptr) [[likely]]
    return program_->schedule.elements_in(step.block);
  // Only all_to_allv has both, and each of its steps either reads the input or writes the output.
  const bool by_input =
      out == nullptr || (in != nullptr && program_->plan->sources(step)[0].place == Place::input);
  return by_input ? in[step.block] : out[step.block];
}

std::byte* Execution::address(const Operand& operand, const Slice& slice) const {
  if (slice.count == 0) return nullptr;
  if (operand.place == Place::scratch) return scratch_.get() + operand.cell(slice.turn) * cell_bytes_;
  const Buffer& buffer = operand.place == Place::input ? call_->input : call_->output;
  std::size_t start = 0;
  if (!buffer.single) {
    start = buffer.offsets != nullptr ? buffer.offsets[slice.block] : slice.block * program_->schedule.block;
  }
  return buffer.data + (start + slice.first) * program_->element_bytes;
}

bool Execution::stall(Port& port, bool stranger) {
  stalled_on_ = &port;
  met_stranger_ = stranger;
  return false;
}

}  // namespace troupe
