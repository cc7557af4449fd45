#include "actors/rank/collectives/collectives.hpp"

#include <fmt/core.h>

#include <utility>

namespace troupe {

void Collectives::start(Call& call) {
  // Queue the call before anything can throw, so that a failure finds it.
  const bool is_first = first_ == nullptr;
  (is_first ? first_ : last_->next) = &call;
  last_ = &call;
  if (call.signature.is_tile()) [[unlikely]]
    hold_tile(call);
  // This is early enough: no peer can finish a split, and dial the new communicator, before this rank begins.
  if (call.new_communicator != 0) ports_.expect_communicator(call.new_communicator);
  if (scheduler_) [[unlikely]]
    count_call(call);
  if (is_first && begin()) advance();
}

// A rank whose allocation has failed has no window, but must choose the same programs as its peers.
void Collectives::count_call(const Call& call) {
  ++calls_made_;
  if (first_call_with_windows_ == 0 &&
      (zero_copy_.is_possible() || call.signature.kind == CallKind::allocate))
    first_call_with_windows_ = calls_made_;
}

bool Collectives::schedule_calls() {
  // If this throws, the record of the failure must not take the next call for one that is running.
  running_ = false;
  while (is_first_ready() && scheduler_->has_room()) {
    if (checker_.begun() + 1 == first_call_with_windows_) programs_.expect_windows();
    const ProgramCache::Entry& entry = programs_.find(*first_);
    if (!entry.overlaps || first_->gpu) return scheduler_->idle();
    scheduler_->add(*first_, entry);
    first_ = first_->next;
    scheduler_->begin_last();
  }
  return false;
}

void Collectives::resume_overlapping_calls(Port& port) {
  scheduler_->on_port_update(port);
  if (scheduler_->idle()) reject_stale_frame(port, checker_.finished());
  // A call on GPU memory runs alone, but may have the scheduler run its turns.
  if (running_ || begin()) advance();
}

void Collectives::hold_tile(const Call& tile) { uncommitted_.insert(&tile); }

void Collectives::commit(const Call* tile) {
  if (uncommitted_.erase(tile) > 0 && !running_ && begin()) advance();
}

bool Collectives::begin() {
  running_ = is_first_ready() && (!scheduler_ || schedule_calls());
  if (!running_) return false;
  if (first_->gpu) [[unlikely]] {
    gpu_.begin(*first_);
    return true;
  }
  const ProgramCache::Entry& entry = programs_.find(*first_);
  Signature signature = entry.planned;
  signature.call = checker_.begun() + 1;
  // Write only these two fields, because the caller's thread may be reading the others.
  first_->signature.call = signature.call;
  first_->signature.plan = signature.plan;
  ports_.begin(*first_);
  const bool uses_zero_copy = zero_copy_.is_possible() && zero_copy_.begin(*first_, entry.program);
  executor_.begin(*first_, entry.program, signature, uses_zero_copy ? &zero_copy_ : nullptr);
  checker_.begin(signature);
  return true;
}

void Collectives::on_port_update(Port& port) {
  zero_copy_.take_offers(port);
  reject_stale_frame(port, checker_.finished());
  if (has_overlapping_calls()) [[unlikely]] {
    resume_overlapping_calls(port);
  } else if (running_ && executor_.stalled_on() == &port) {
    advance();
  }
}

void Collectives::advance() {
  while (first_->gpu ? gpu_.advance() : executor_.advance()) {
    for (const auto& port : ports_.created(Lane::collective)) {
      port->reclaim();
      reject_stale_frame(*port, checker_.begun());
    }
    if (scheduler_) [[unlikely]]
      scheduler_->reject_unread_frames(checker_.begun());
    checker_.finish();
    ports_.finish(*std::exchange(first_, first_->next));
    if (!begin()) return;
  }
  if (has_unexpected_frame()) [[unlikely]]
    diagnose_unexpected_frame();
}

void Collectives::reject_stale_frame(const Port& port, std::uint64_t last_finished) const {
  const Frame* const frame = port.front();
  if (frame != nullptr && frame->header->signature.call <= last_finished) [[unlikely]] {
    checker_.reject_stale_frame(port.peer(), frame->header->signature);
  }
}

// A frame of a later call shows that the peer's call differed from this one, but not how. In that case wait:
// `tick` sends a probe, and the peer then reports the exact difference.
void Collectives::diagnose_unexpected_frame() const {
  const Port& port = *executor_.stalled_on();
  const Signature& theirs = port.front()->header->signature;
  const Signature& mine = executor_.expected();
  if (theirs.call > mine.call) return;
  if (theirs.call == mine.call && theirs != mine)
    throw mismatch_error(ports_.rank(), mine, port.peer(), theirs);
  checker_.reject_stale_frame(port.peer(), theirs);
}

void Collectives::on_notice(Port& from, const Notice& notice) {
  checker_.on_notice(from, notice);
  stall_tracker_.on_notice(from, notice);
  arrivals_.on_notice(from, notice);
  update_waiters();
}

Call* Collectives::waiting_call(std::uint64_t number) const {
  if (running_) return first_;
  return has_overlapping_calls() ? &scheduler_->running_call(number) : nullptr;
}

Port* Collectives::stalled_on(std::uint64_t number) const {
  if (running_) return running_stalled_on();
  return has_overlapping_calls() ? &scheduler_->stalled_on(number) : nullptr;
}

void Collectives::update_waiters() {
  stall_tracker_.update_waiters([this](std::uint64_t call) { return stalled_on(call); });
}

void Collectives::tick(Clock::time_point now) {
  update_waiters();
  arrivals_.send_news();
  Call* const urgent = next_to_time_out(now);
  if (urgent == nullptr) return;
  const bool is_late = urgent->waited(now) >= urgent->timeout;
  Call* const waiting = waiting_call(urgent->signature.call);
  if (waiting == nullptr) {
    if (!is_late) return;
    throw Error(ErrorCode::timeout,
                fmt::format("{} timed out after {} s: rank {} has not committed an earlier tile",
                            name_of(urgent->signature.kind), urgent->timeout.count(), ports_.rank()),
                {ports_.rank()});
  }
  Port* const awaited = stalled_on(urgent->signature.call);
  if (awaited == nullptr) {
    if (is_late) throw stream_timeout_error(*waiting, urgent->timeout, ports_.rank());
    return;
  }
  Port& port = *awaited;
  const std::string running = fmt::format("{} on rank {}", describe(waiting->signature), ports_.rank());
  if (const auto error = port.unreachable_error(running, now)) throw Error(*error);

  // Ranks whose calls differ may never send each other a frame, and so never see the difference. Each waiting
  // rank therefore sends its signature to the rank that it waits for. The chain of probes ends at a rank that
  // is late or one that disagrees.
  const Seconds probe_delay = std::min(Seconds(1), waiting->timeout / 3);
  const std::pair<std::uint64_t, const Port*> probe(waiting->signature.call, &port);
  if ((waiting->waited(now) >= probe_delay || (running_ && has_unexpected_frame()) ||
       stall_tracker_.has_waiters()) &&
      std::exchange(probed_, probe) != probe) {
    port.notify(CallProbe{waiting->signature});
  }
  if (urgent->signature.kind == CallKind::barrier &&
      urgent->waited(now) >= std::max(probe_delay, urgent->timeout - ArrivalTracker::answer_time)) {
    arrivals_.ask(waiting->signature.call, now);
    arrivals_.send_news();
    if (arrivals_.awaits_answers(waiting->signature.call, now)) return;
  }
  if (is_late) throw timeout_error(*urgent, *waiting, port);
}

Error Collectives::timeout_error(const Call& urgent, const Call& waiting, const Port& port) const {
  const std::vector<int> end_of_chain{stall_tracker_.root_cause(port)};
  std::vector<int> late;
  if (urgent.signature.kind == CallKind::barrier) late = arrivals_.late_ranks(waiting.signature.call);
  if (late.empty()) late = end_of_chain;
  // Only the StallTracker knows what a late rank did last.
  const std::string why =
      late == end_of_chain ? stall_tracker_.explain(port, waiting.signature) : arrivals_.explain();
  return {
      ErrorCode::timeout,
      fmt::format("{} timed out after {} s: {} on rank {} is waiting for {}: {}. If {} only slow, raise {}",
                  name_of(urgent.signature.kind), urgent.timeout.count(), describe(waiting.signature),
                  ports_.rank(), list_ranks(late), why, late.size() == 1 ? "that rank is" : "they are",
                  urgent.timeout_is_argument ? "timeout=" : "TROUPE_TIMEOUT or the call's timeout"),
      late};
}

// A tile's timeout starts when it is committed.
Call* Collectives::next_to_time_out(Clock::time_point now) const {
  Call* urgent = nullptr;
  Seconds least_left{};
  for_each_call([&](Call& call, int /*awaited*/) {
    if (uncommitted_.contains(&call)) return;
    const Seconds left = std::max(call.timeout - call.waited(now), Seconds::zero());
    if (urgent != nullptr && left >= least_left) return;
    urgent = &call;
    least_left = left;
  });
  return urgent;
}

void Collectives::for_each_call(const CallVisitor& visit) const {
  if (scheduler_ && !running_) scheduler_->for_each_call(visit);
  for (Call* call = first_; call != nullptr; call = call->next) {
    const Port* const awaited = call == first_ && running_ ? running_stalled_on() : nullptr;
    visit(*call, awaited != nullptr ? awaited->peer() : -1);
  }
}

void Collectives::fail_all(const Error& cause, const std::function<void(Call&)>& fail_call) {
  running_ = false;
  gpu_.fail(cause);
  uncommitted_.clear();
  zero_copy_.release_windows();
  for (const auto& port : ports_.created(Lane::collective)) port->reclaim();
  if (scheduler_) scheduler_->fail_all(fail_call);
  while (first_ != nullptr) fail_call(*std::exchange(first_, first_->next));
}

}  // namespace troupe
