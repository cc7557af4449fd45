#include "actors/rank/execution.hpp"

namespace troupe {

void Execution::begin(const Call& call, const Program& program, const Signature& signature,
                      Shortcuts* shortcuts) {
  call_ = &call;
  program_ = &program;
  signature_ = signature;
  shortcuts_ = shortcuts;
  cursor_ = {};
  if (program.plan->scratch_cells == 0) return;
  cell_bytes_ = program.schedule.chunk * std::max(program.element_bytes, program.reduction.accumulator_bytes);
  const std::size_t bytes = program.plan->scratch_cells * cell_bytes_;
  if (!scratch_ || scratch_.get_deleter().bytes < bytes) scratch_ = map_private(bytes);
}

bool Execution::advance() {
  if (Port* const port = shortcuts_ != nullptr ? shortcuts_->make_offers() : nullptr)
    return stall(*port, false);
  const bool ended = cursor_.advance(
      *program_->plan, program_->schedule, [this](const Step& step) { return elements_in(step); },
      [this](const Step& step, const Slice& slice) { return run(step, slice); });
  if (shortcuts_ == nullptr) return ended;
  Port* const borrower = ended ? shortcuts_->finish() : nullptr;
  return borrower != nullptr ? stall(*borrower, false) : ended;
}

bool Execution::run(const Step& step, const Slice& slice) {
  const std::span<const Operand> sources = program_->plan->sources(step);
  if (signature_.collective == Collective::all_to_allv) signature_.count = elements_in(step);
  const bool routed =
      shortcuts_ != nullptr && slice.count * program_->element_bytes >= Shortcuts::least_bytes;

  if (shortcuts_ != nullptr) shortcuts_->begin_step();
  if (!find_sources(sources, slice) || !find_sinks(step, slice, routed)) return false;
  if (policy_ != nullptr) {
    compute_by_policy(slice.count);
  } else if (slice.count > 0 && !sinks_.empty()) {
    compute(slice.count);
  }
  // A lender that gave up has failed, and its reason is on the way.
  if (Port* const lender = shortcuts_ != nullptr ? shortcuts_->spoilt_loan() : nullptr)
    return stall(*lender, false);

  for (const Operand& source : sources) {
    if (source.place == Place::peer) ports_.at(lane_, source.index).release();
  }
  const Shortcuts::Route* route = routes_.data();
  for (const Operand& sink : program_->plan->sinks(step)) {
    if (sink.place != Place::peer) continue;
    Port& port = ports_.at(lane_, sink.index);
    if (routed) {
      shortcuts_->send(port, *route++, signature_, bytes_of(sink, slice.count));
    } else {
      port.put(FrameKind::chunk, signature_, bytes_of(sink, slice.count));
    }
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
    if (header.kind == FrameKind::chunk && header.signature == signature_ &&
        header.bytes == bytes_of(source, slice.count)) [[likely]] {
      sources_.emplace_back(frame->payload, source.partial);
    } else if (!find_elsewhere(port, source, slice)) {
      return stall(port, true);
    }
  }
  return true;
}

bool Execution::find_elsewhere(Port& port, const Operand& source, const Slice& slice) {
  const Frame& frame = *port.front();
  const bool in_window = frame.header->kind == FrameKind::lent || frame.header->kind == FrameKind::landed;
  if (!in_window || shortcuts_ == nullptr || frame.header->signature != signature_) return false;
  sources_.emplace_back(shortcuts_->locate(port, frame, source, slice), false);
  return true;
}

bool Execution::find_sinks(const Step& step, const Slice& slice, bool routed) {
  sinks_.clear();
  routes_.clear();
  policy_ = nullptr;
  for (const Operand& sink : program_->plan->sinks(step)) {
    if (sink.place != Place::peer) {
      sinks_.emplace_back(address(sink, slice), sink.partial,
                          program_->streaming && sink.place == Place::output);
      continue;
    }
    Port& port = ports_.at(lane_, sink.index);
    if (!port.can_put()) return stall(port, false);
    if (routed) {
      const std::optional<Shortcuts::Route> route = shortcuts_->route(port, step, sink, slice);
      if (!route) return stall(port, false);
      routes_.push_back(*route);
      if (route->sink != nullptr) sinks_.emplace_back(route->sink, false, program_->streaming);
      if (route->way != Shortcuts::Route::Way::staged) continue;
    }
    const std::size_t bytes = bytes_of(sink, slice.count);
    if (StorePolicy* const policy = port.store_policy(bytes)) {
      if (policy_ == nullptr) under_policy_.clear();
      if (policy_ == nullptr) policy_ = policy;
      under_policy_.push_back(sinks_.size());
    }
    sinks_.emplace_back(port.slot(bytes), sink.partial, false);
  }
  return true;
}

void Execution::compute_by_policy(std::size_t count) {
  const auto [streaming, timed] = policy_->choose();
  for (const std::size_t index : under_policy_) sinks_[index].streaming = streaming;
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
  return program_->address(operand.place == Place::input ? call_->input : call_->output, slice);
}

bool Execution::stall(Port& port, bool stranger) {
  stalled_on_ = &port;
  met_stranger_ = stranger;
  return false;
}

}  // namespace troupe
