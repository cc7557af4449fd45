#include "actors/rank/collectives/executor.hpp"

#include "actors/inspect/tracer.hpp"

namespace troupe {

void Executor::begin(const Call& call, const Program& program, const Signature& signature,
                     ZeroCopy* shortcuts) {
  call_ = &call;
  program_ = &program;
  signature_ = signature;
  shortcuts_ = shortcuts;
  ahead_ = program.legs;
  ends_there_ = !ahead_.empty();
  cursor_ = {};
  if (program.plan->scratch_cells > 0 || program.plan->max_operands > room_) [[unlikely]]
    make_room();
  places_ = {call.input.data, call.output.data, scratch_.get()};
}

void Executor::make_room() {
  room_ = std::max(room_, program_->plan->max_operands);
  sources_.resize(room_);
  sinks_.resize(room_);
  const std::size_t bytes = program_->plan->scratch_cells * program_->cell_bytes();
  if (bytes > (scratch_ ? scratch_.get_deleter().bytes : 0)) scratch_ = map_private(bytes);
}

bool Executor::advance() {
  if (shortcuts_ != nullptr || ports_.tracer() != nullptr || !ends_there_) return advance_with_extras();
  return walk<false>();
}

bool Executor::advance_with_extras() {
  if (Port* const port = shortcuts_ != nullptr ? shortcuts_->make_offers() : nullptr)
    return stall(*port, false);
  while (true) {
    if (!walk<true>()) return false;
    if (ends_there_) break;
    ends_there_ = itinerary_.fill(cursor_, *program_, *call_, ports_.by_peer(lane_));
    ahead_ = itinerary_.legs();
  }
  Port* const borrower = shortcuts_ != nullptr ? shortcuts_->finish() : nullptr;
  return borrower == nullptr || stall(*borrower, false);
}

template <bool extras>
bool Executor::walk() {
  for (; !ahead_.empty(); ahead_ = ahead_.subspan(1)) {
    if (!run<extras>(ahead_.front())) return false;
  }
  return true;
}

template <bool extras>
bool Executor::run(const ResolvedStep& leg) {
  const bool has_shortcuts = extras && shortcuts_ != nullptr;
  const bool traced = extras && ports_.tracer() != nullptr;
  const bool routed = has_shortcuts && leg.bytes >= ZeroCopy::min_bytes;
  if (signature_.kind == CallKind::all_to_allv) signature_.count = leg.elements;

  if (has_shortcuts) shortcuts_->begin_step();
  if (!find_sources(leg)) return false;
  kernels::Sink* const last_sink = find_sinks(leg, routed);
  if (last_sink == nullptr) return false;
  if (traced) ports_.tracer()->step_begins();
  const std::span sinks(sinks_.data(), last_sink);
  if (policy_ != nullptr) {
    compute_by_policy(leg, sinks);
  } else if (leg.bytes > 0 && !sinks.empty()) {
    compute(leg, sinks);
  }
  // A lender that gave up has failed, and its reason is on the way.
  if (Port* const lender = has_shortcuts ? shortcuts_->spoilt_loan() : nullptr) return stall(*lender, false);

  if (leg.receives) {
    for (const ResolvedOperand& source : leg.sources) {
      if (source.port != nullptr) source.port->release();
    }
  }
  if (leg.sends) send(leg, routed);
  if (traced) ports_.tracer()->step_ends(static_cast<int>(lane_), *program_->plan, *leg.step, leg.slice);
  return true;
}

bool Executor::find_sources(const ResolvedStep& leg) {
  kernels::Source* found = sources_.data();
  for (const ResolvedOperand& source : leg.sources) {
    const std::byte* data = nullptr;
    if (source.port == nullptr) {
      data = address(source);
    } else {
      const Frame* const frame = source.port->front();
      if (frame == nullptr) return stall(*source.port, false);
      const FrameHeader& header = *frame->header;
      const bool staged =
          header.kind == FrameKind::chunk && header.signature == signature_ && header.bytes == source.bytes;
      data = staged ? frame->payload : find_elsewhere(source, leg.slice);
      if (data == nullptr) return stall(*source.port, true);
    }
    *found++ = {data, source.operand.partial};
  }
  return true;
}

const std::byte* Executor::find_elsewhere(const ResolvedOperand& source, const ChunkRange& slice) {
  const Frame& frame = *source.port->front();
  const bool in_window = frame.header->kind == FrameKind::lent || frame.header->kind == FrameKind::landed;
  if (!in_window || shortcuts_ == nullptr || frame.header->signature != signature_) return nullptr;
  return shortcuts_->locate(*source.port, frame, source.operand, slice);
}

kernels::Sink* Executor::find_sinks(const ResolvedStep& leg, bool routed) {
  kernels::Sink* found = sinks_.data();
  policy_ = nullptr;
  if (routed) routes_.clear();
  for (const ResolvedOperand& sink : leg.sinks) {
    if (sink.port == nullptr) {
      *found++ = {address(sink), sink.operand.partial, sink.streaming};
      continue;
    }
    Port& port = *sink.port;
    if (!port.can_put() || (routed && !find_route(leg, sink))) {
      stall(port, false);
      return nullptr;
    }
    if (routed) {
      const ZeroCopy::Route& route = routes_.back();
      if (route.sink != nullptr) *found++ = {route.sink, false, program_->streaming};
      if (route.way != ZeroCopy::Route::Way::staged) continue;
    }
    if (leg.lendable && lend(port, leg)) continue;
    if (sink.operand.replies) port.reuse_front_buffer();
    *found = {port.slot(sink.bytes), sink.operand.partial, false};
    if (StorePolicy* const policy = port.store_policy(sink.bytes)) put_under(*policy, *found);
    ++found;
  }
  return found;
}

bool Executor::lend(Port& port, const ResolvedStep& leg) {
  // A message can be withdrawn at any time, and has no end at which to reclaim it.
  if (lane_ != Lane::collective || !program_->may_lend_input(*call_)) return false;
  return port.lend({sources_[0].data, leg.bytes});
}

bool Executor::find_route(const ResolvedStep& leg, const ResolvedOperand& sink) {
  const std::optional<ZeroCopy::Route> route =
      shortcuts_->route(*sink.port, *leg.step, sink.operand, leg.slice);
  if (route) routes_.push_back(*route);
  return route.has_value();
}

void Executor::put_under(StorePolicy& policy, kernels::Sink& sink) {
  if (policy_ == nullptr) {
    policy_ = &policy;
    under_policy_.clear();
  }
  under_policy_.push_back(&sink);
}

void Executor::compute_by_policy(const ResolvedStep& leg, std::span<const kernels::Sink> sinks) {
  const auto [streaming, timed] = policy_->choose();
  for (kernels::Sink* sink : under_policy_) sink->streaming = streaming;
  const Clock::time_point start = timed ? Clock::now() : Clock::time_point();
  compute(leg, sinks);
  if (timed)
    policy_->learn(streaming, Seconds(Clock::now() - start).count() / static_cast<double>(leg.bytes));
}

void Executor::compute(const ResolvedStep& leg, std::span<const kernels::Sink> sinks) const {
  if (leg.copies) {
    kernels::copy(sources_[0].data, sinks, leg.bytes);
  } else {
    program_->reduction.run({sources_.data(), leg.sources.size()}, sinks, leg.slice.count, ports_.size());
  }
}

void Executor::send(const ResolvedStep& leg, bool routed) {
  const ZeroCopy::Route* route = routes_.data();
  for (const ResolvedOperand& sink : leg.sinks) {
    if (sink.port == nullptr) continue;
    if (routed) {
      shortcuts_->send(*sink.port, *route++, signature_, sink.bytes);
    } else {
      sink.port->put(FrameKind::chunk, signature_, sink.bytes);
    }
  }
}

bool Executor::stall(Port& port, bool stranger) {
  stalled_on_ = &port;
  met_stranger_ = stranger;
  return false;
}

}  // namespace troupe
