#include "actors/rank/execution.hpp"

namespace troupe {

void Execution::begin(const Call& call, const Schedule& schedule, const Signature& signature) {
  call_ = &call;
  schedule_ = schedule;
  signature_ = signature;
  round_ = step_ = in_burst_ = 0;
}

bool Execution::advance() {
  const std::vector<Step>& steps = schedule_.plan->steps;
  const auto burst = static_cast<std::size_t>(schedule_.plan->burst);
  for (; round_ < schedule_.rounds; ++round_, step_ = 0) {
    for (; step_ < steps.size(); ++step_, in_burst_ = 0) {
      const Step& step = steps[step_];
      if (round_ < static_cast<std::size_t>(step.lag)) continue;
      for (; in_burst_ < burst; ++in_burst_) {
        if (!run(step, (round_ - step.lag) * burst + in_burst_)) return false;
      }
    }
  }
  return true;
}

bool Execution::run(const Step& step, std::size_t chunk) {
  const std::size_t elements = elements_in(step);
  const std::size_t first = chunk * schedule_.chunk;
  // Even an empty block has a first chunk, which carries the signature.
  if (chunk > 0 && first >= elements) return true;
  const Slice slice{step.block, first, std::min(schedule_.chunk, elements - first)};
  if (signature_.collective == Collective::all_to_allv) signature_.count = elements;

  if (!find_sources(step, slice) || !find_sinks(step, slice)) return false;
  if (policy_ != nullptr) {
    compute_by_policy(step, slice.count);
  } else if (slice.count > 0) {
    compute(slice.count);
  }

  for (const Operand& source : step.sources) {
    if (source.place == Place::peer) ports_.at(lane_, source.peer).release();
  }
  for (const Operand& sink : step.sinks) {
    if (sink.place == Place::peer)
      ports_.at(lane_, sink.peer).put(FrameKind::chunk, signature_, bytes_of(sink, slice.count));
  }
  return true;
}

bool Execution::find_sources(const Step& step, const Slice& slice) {
  sources_.clear();
  for (const Operand& source : step.sources) {
    if (source.place != Place::peer) {
      sources_.emplace_back(address(source.place, slice), source.partial);
      continue;
    }
    Port& port = ports_.at(lane_, source.peer);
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

bool Execution::find_sinks(const Step& step, const Slice& slice) {
  sinks_.clear();
  policy_ = nullptr;
  for (const Operand& sink : step.sinks) {
    if (sink.place != Place::peer) {
      sinks_.emplace_back(address(sink.place, slice), sink.partial, schedule_.streaming);
      continue;
    }
    Port& port = ports_.at(lane_, sink.peer);
    if (!port.can_put()) return stall(port, false);
    const std::size_t bytes = bytes_of(sink, slice.count);
    if (policy_ == nullptr) policy_ = port.store_policy(bytes);
    sinks_.emplace_back(port.slot(bytes), sink.partial, false);
  }
  return true;
}

// The first peer in shared memory decides for all.
void Execution::compute_by_policy(const Step& step, std::size_t count) {
  const auto [streaming, timed] = policy_->choose();
  for (std::size_t i = 0; i < sinks_.size(); ++i) {
    const Operand& sink = step.sinks[i];
    if (sink.place == Place::peer &&
        ports_.at(lane_, sink.peer).store_policy(bytes_of(sink, count)) != nullptr) {
      sinks_[i].streaming = streaming;
    }
  }
  const Clock::time_point start = timed ? Clock::now() : Clock::time_point();
  compute(count);
  if (timed)
    policy_->learn(streaming, Seconds(Clock::now() - start).count() /
                                  static_cast<double>(count * schedule_.element_bytes));
}

void Execution::compute(std::size_t count) {
  if (sources_.size() == 1 && !sources_[0].partial && std::ranges::none_of(sinks_, &kernels::Sink::partial)) {
    kernels::copy(sources_[0].data, sinks_, count * schedule_.element_bytes);
  } else {
    schedule_.reduction.run(sources_, sinks_, count, schedule_.ranks);
  }
}

std::size_t Execution::elements_in(const Step& step) const {
  const std::size_t* const in = call_->input.counts;
  const std::size_t* const out = call_->output.counts;
  if (in == nullptr && out == nullptr) [[likely]] {
    const std::size_t start = std::min(step.block * schedule_.block, schedule_.total);
    return std::min(schedule_.block, schedule_.total - start);
  }
  // Only all_to_allv has both, and each of its steps either reads the input or writes the output.
  const bool by_input = out == nullptr || (in != nullptr && step.sources[0].place == Place::input);
  return by_input ? in[step.block] : out[step.block];
}

std::byte* Execution::address(Place place, const Slice& slice) const {
  if (slice.count == 0) return nullptr;
  const Buffer& buffer = place == Place::input ? call_->input : call_->output;
  std::size_t start = 0;
  if (!buffer.single)
    start = buffer.offsets != nullptr ? buffer.offsets[slice.block] : slice.block * schedule_.block;
  return buffer.data + (start + slice.first) * schedule_.element_bytes;
}

bool Execution::stall(Port& port, bool stranger) {
  stalled_on_ = &port;
  met_stranger_ = stranger;
  return false;
}

}  // namespace troupe
