#include "actors/rank/collectives/executor.hpp"

#include <cxxabi.h>
#include <fmt/core.h>

#include "actors/inspect/tracer.hpp"
#include "actors/rank/collectives/strided_step.hpp"

namespace troupe {

void Executor::begin(const Call& call, const Program& program, const Signature& signature,
                     ZeroCopy* zero_copy) {
  call_ = &call;
  program_ = &program;
  signature_ = signature;
  zero_copy_ = zero_copy;
  is_strided_ = call.input.layout != nullptr || call.output.layout != nullptr;
  pending_steps_ = program.steps;
  is_last_batch_ = !pending_steps_.empty();
  if (!is_last_batch_) cursor_ = {};
  if (zero_copy != nullptr || is_strided_ || !is_last_batch_ || ports_.tracer() != nullptr) {
    path_ = Path::with_extras;
  } else {
    const bool is_small = program.cell_bytes() < BufferExchange::min_bytes && !program.streaming;
    path_ = is_small && !has_local_counts(signature.kind) ? Path::small : Path::plain;
  }
  if (program.plan->scratch_cells > 0 || program.plan->max_operands > max_operands_) [[unlikely]]
    reserve_buffers();
  places_ = {call.input.data, call.output.data, scratch_.get()};
}

void Executor::begin_turn(const Call& call, const Program& program, const Signature& signature,
                          std::size_t turn, std::byte* scratch) {
  begin_turns(call, program, signature, turn, 1);
  places_[static_cast<std::size_t>(Place::scratch)] = scratch;
  has_run_a_step_ = has_lent_ = false;
}

void Executor::begin_turns(const Call& call, const Program& program, const Signature& signature,
                           std::size_t first, std::size_t count) {
  begin(call, program, signature);
  cursor_ = PlanCursor::of_turns(first, count);
}

void Executor::reserve_buffers() {
  max_operands_ = std::max(max_operands_, program_->plan->max_operands);
  sources_.resize(max_operands_);
  sinks_.resize(max_operands_);
  const std::size_t bytes = sorter_ == nullptr ? program_->scratch_bytes() : 0;
  if (bytes > (scratch_ ? scratch_.get_deleter().bytes : 0)) scratch_ = map_private(bytes);
}

bool Executor::advance_with_plain_steps() { return run_steps<false>(); }

bool Executor::advance_with_extras() {
  if (Port* const port = zero_copy_ != nullptr ? zero_copy_->make_offers() : nullptr)
    return stall(*port, false);
  while (true) {
    if (!run_steps<true>()) return false;
    if (is_last_batch_) break;
    is_last_batch_ = resolved_.fill(cursor_, *program_, *call_, ports_.by_peer(lane_));
    pending_steps_ = resolved_.steps();
  }
  Port* const borrower = zero_copy_ != nullptr ? zero_copy_->finish() : nullptr;
  return borrower == nullptr || stall(*borrower, false);
}

// A small call's cost is that of this loop, so it leaves out all that only large chunks need.
bool Executor::advance_with_small_steps() {
  const ResolvedStep* const end = pending_steps_.data() + pending_steps_.size();
  for (const ResolvedStep* step = pending_steps_.data(); step != end; ++step) {
    const bool has_run = step->copies && !step->receives ? send_small(*step) : run_small(*step);
    if (has_run) continue;
    pending_steps_ = {step, end};
    return false;
  }
  return true;
}

bool Executor::send_small(const ResolvedStep& step) {
  if (!has_slots(step)) return false;
  const std::byte* const data = address(step.sources[0]);
  const std::size_t bytes = step.bytes;
  for (const ResolvedOperand& sink : step.sinks) {
    std::byte* const target = sink.port != nullptr ? sink.port->slot(bytes) : address(sink);
    if (target != data && bytes > 0) std::memcpy(target, data, bytes);
    if (sink.port != nullptr) sink.port->put(FrameKind::chunk, signature_, bytes);
  }
  return true;
}

bool Executor::run_small(const ResolvedStep& step) {
  if (!find_sources<false>(step) || (step.sends && !has_slots(step))) return false;
  kernels::Sink* const first = sinks_.data();
  kernels::Sink* last = first;
  for (const ResolvedOperand& sink : step.sinks)
    *last++ = {sink.port != nullptr ? sink.port->slot(sink.bytes) : address(sink), sink.operand.partial,
               false};
  if (step.bytes > 0 && last != first) compute(step, {first, last});
  for (const ResolvedOperand& source : step.sources) {
    if (source.port != nullptr) source.port->release();
  }
  if (step.sends) send<false>(step, false);
  return true;
}

template <bool extras>
bool Executor::run_steps() {
  for (; !pending_steps_.empty(); pending_steps_ = pending_steps_.subspan(1)) {
    if (!run<extras>(pending_steps_.front())) return false;
  }
  return true;
}

template <bool extras>
bool Executor::run(const ResolvedStep& step) {
  const bool has_zero_copy = extras && zero_copy_ != nullptr;
  const bool sorted = extras && sorter_ != nullptr;
  const bool traced = extras && ports_.tracer() != nullptr;
  const bool routed = has_zero_copy && step.bytes >= ZeroCopy::min_bytes;
  const bool strided = extras && is_strided_;
  if (has_local_counts(signature_.kind)) signature_.count = step.elements;

  if (has_zero_copy) zero_copy_->begin_step();
  if (sorted) lacks_slot_ = false;
  if (!find_sources<extras>(step) || (sorted && !has_slots(step))) return false;
  kernels::Sink* const last_sink = find_sinks(step, routed, !sorted);
  if (last_sink == nullptr) return false;
  if (traced) ports_.tracer()->step_begins();
  const std::span sinks(sinks_.data(), last_sink);
  const bool is_in_place = extras && step.placeable && sources_[0].data == sinks[0].data;
  if (strided) {
    if (step.bytes > 0 && !sinks.empty()) compute_strided(step, sinks);
  } else if (policy_ != nullptr) {
    compute_by_policy(step, sinks);
  } else if (step.bytes > 0 && !sinks.empty() && !is_in_place) {
    compute(step, sinks);
  }
  // If a peer revoked a window while this step read it, the data may be wrong. That peer has failed, so wait
  // for its error to arrive.
  if (Port* const lender = has_zero_copy ? zero_copy_->revoked_window_port() : nullptr)
    return stall(*lender, false);

  if (step.receives) {
    for (const ResolvedOperand& source : step.sources) {
      if (source.port == nullptr) continue;
      sorted ? sorter_->consume(*source.port, {signature_.call, step.range.turn}) : source.port->release();
    }
  }
  if (step.sends) send<extras>(step, routed);
  if (sorted) has_run_a_step_ = true;
  if (traced)
    ports_.tracer()->step_ends(static_cast<int>(lane_), *program_->plan, *step.plan_step, step.range);
  return true;
}

template <bool extras>
bool Executor::find_sources(const ResolvedStep& step) {
  kernels::Source* found = sources_.data();
  for (const ResolvedOperand& source : step.sources) {
    const std::byte* data = nullptr;
    if (source.port == nullptr) {
      data = address(source);
    } else {
      const bool sorted = extras && sorter_ != nullptr;
      const Frame* const frame =
          sorted ? sorter_->find(*source.port, {signature_.call, step.range.turn}) : source.port->front();
      if (frame == nullptr) {
        if (extras && step.placeable && !is_strided_) expect(step);
        return stall(*source.port, false);
      }
      const FrameHeader& header = *frame->header;
      const bool staged = (sorted || header.kind == FrameKind::chunk) && header.signature == signature_ &&
                          header.bytes == source.bytes;
      if (staged) {
        data = frame->payload;
      } else {
        data = sorted ? nullptr : find_in_window(source, step.range);
        if (data == nullptr) return stall(*source.port, true);
      }
    }
    *found++ = {data, source.operand.partial};
  }
  return true;
}

void Executor::expect(const ResolvedStep& step) {
  const std::pair awaited(TurnId{signature_.call, step.range.turn}, step.plan_step);
  if (std::exchange(expected_, awaited) == awaited) return;
  step.sources[0].port->expect({.signature = signature_,
                                .bytes = static_cast<std::uint32_t>(step.bytes),
                                .turn = static_cast<std::uint8_t>(step.range.turn)},
                               address(step.sinks[0]));
}

bool Executor::has_slots(const ResolvedStep& step) {
  for (const ResolvedOperand& sink : step.sinks) {
    lacks_slot_ = sink.port != nullptr && !sink.port->can_put();
    if (lacks_slot_) return stall(*sink.port, false);
  }
  return true;
}

const std::byte* Executor::find_in_window(const ResolvedOperand& source, const ChunkRange& range) {
  const Frame& frame = *source.port->front();
  const bool in_window = frame.header->kind == FrameKind::lent || frame.header->kind == FrameKind::landed;
  if (!in_window || zero_copy_ == nullptr || frame.header->signature != signature_) return nullptr;
  return zero_copy_->locate(*source.port, frame, source.operand, range);
}

kernels::Sink* Executor::find_sinks(const ResolvedStep& step, bool routed, bool in_order) {
  kernels::Sink* found = sinks_.data();
  policy_ = nullptr;
  if (routed) routes_.clear();
  for (const ResolvedOperand& sink : step.sinks) {
    if (sink.port == nullptr) {
      if (sink.operand.place == Place::output) output_sink_ = found;
      *found++ = {address(sink), sink.operand.partial, sink.streaming};
      continue;
    }
    Port& port = *sink.port;
    if (!port.can_put() || (routed && !find_route(step, sink))) {
      stall(port, false);
      return nullptr;
    }
    if (routed) {
      const ZeroCopy::Route& route = routes_.back();
      if (route.sink != nullptr) *found++ = {route.sink, false, program_->streaming};
      if (route.method != ZeroCopy::Route::Method::staged) continue;
    }
    if (step.lendable && lend(port, step)) continue;
    if (sink.operand.replies && in_order) port.reuse_front_buffer();
    *found = {port.slot(sink.bytes), sink.operand.partial, false};
    if (StorePolicy* const policy = port.store_policy(sink.bytes)) add_policy_sink(*policy, *found);
    ++found;
  }
  return found;
}

bool Executor::lend(Port& port, const ResolvedStep& step) {
  if (is_strided_ || !program_->may_lend_input(*call_) || !port.lend({sources_[0].data, step.bytes}))
    return false;
  has_lent_ = true;
  return true;
}

bool Executor::find_route(const ResolvedStep& step, const ResolvedOperand& sink) {
  const std::optional<ZeroCopy::Route> route =
      zero_copy_->route(*sink.port, *step.plan_step, sink.operand, step.range);
  if (route) routes_.push_back(*route);
  return route.has_value();
}

void Executor::add_policy_sink(StorePolicy& policy, kernels::Sink& sink) {
  if (policy_ == nullptr) {
    policy_ = &policy;
    policy_sinks_.clear();
  }
  policy_sinks_.push_back(&sink);
}

void Executor::compute_by_policy(const ResolvedStep& step, std::span<const kernels::Sink> sinks) {
  policy_->write(step.bytes, [&](bool streaming) {
    for (kernels::Sink* sink : policy_sinks_) sink->streaming = streaming;
    compute(step, sinks);
  });
}

void Executor::compute_strided(const ResolvedStep& step, std::span<kernels::Sink> sinks) {
  StridedStep strided(*call_, step, {sources_.data(), step.sources.size()}, sinks, output_sink_);
  if (strided.copy_directly()) return;
  strided.pack(ports_.staging());
  compute(step, sinks);
  strided.unpack();
}

void Executor::compute(const ResolvedStep& step, std::span<const kernels::Sink> sinks) const {
  if (step.copies) {
    kernels::copy(sources_[0].data, sinks, step.bytes);
  } else if (program_->reduction.run != nullptr) [[likely]] {
    program_->reduction.run({sources_.data(), step.sources.size()}, sinks, step.range.count, ports_.size());
  } else {
    compute_user_defined(step, sinks);
  }
}

void Executor::compute_user_defined(const ResolvedStep& step, std::span<const kernels::Sink> sinks) const {
  std::string cause;
  try {
    return kernels::reduce_with(*call_->user_operator, {sources_.data(), step.sources.size()}, sinks,
                                step.range.count);
  } catch (const abi::__forced_unwind&) {
    // The thread is being cancelled, which must not be caught.
    throw;
  } catch (const std::exception& error) {
    cause = error.what();
  } catch (...) {
    cause = "it is not a std::exception";
  }
  throw Error(ErrorCode::aborted,
              fmt::format("the user-defined operator of {} threw an exception on rank {}: {}",
                          describe(signature_), ports_.rank(), cause),
              {ports_.rank()});
}

template <bool extras>
void Executor::send(const ResolvedStep& step, bool routed) {
  const FrameKind kind = extras ? frame_kind_ : FrameKind::chunk;
  const auto turn = static_cast<std::uint8_t>(extras ? step.range.turn : 0);
  const ZeroCopy::Route* route = routes_.data();
  for (const ResolvedOperand& sink : step.sinks) {
    if (sink.port == nullptr) continue;
    if (routed) {
      zero_copy_->send(*sink.port, *route++, signature_, sink.bytes, turn);
    } else {
      sink.port->put(kind, signature_, sink.bytes, turn);
    }
  }
}

bool Executor::stall(Port& port, bool unexpected_frame) {
  stalled_on_ = &port;
  has_unexpected_frame_ = unexpected_frame;
  return false;
}

}  // namespace troupe
