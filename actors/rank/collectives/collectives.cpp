#include "actors/rank/collectives/collectives.hpp"

#include <fmt/core.h>

#include <utility>

namespace troupe {

void Collectives::start(Call& call) {
  // The call is listed before anything can throw, so that a failure finds it.
  const bool is_first = first_ == nullptr;
  (is_first ? first_ : last_->next) = &call;
  last_ = &call;
  if (call.signature.tiling != Tiling::whole) [[unlikely]]
    hold(call);
  // No peer can finish a split, and dial its communicator, before this rank has begun it.
  if (call.new_communicator != 0) ports_.expect_child(call.new_communicator);
  if (is_first && begin()) advance();
}

void Collectives::hold(const Call& tile) { uncommitted_.insert(&tile); }

void Collectives::commit(const Call* tile) {
  if (uncommitted_.erase(tile) > 0 && !running_ && begin()) advance();
}

bool Collectives::begin() {
  running_ = first_ != nullptr && (uncommitted_.empty() || !uncommitted_.contains(first_));
  if (!running_) return false;
  const ProgramCache::Entry& entry = programs_.find(*first_);
  Signature signature = entry.agreed;
  signature.call = checker_.begun() + 1;
  // Only these two: the caller may be reading the rest.
  first_->signature.call = signature.call;
  first_->signature.plan = signature.plan;
  probed_ = nullptr;
  ports_.begin(*first_);
  const bool takes_shortcuts = shortcuts_.possible() && shortcuts_.begin(*first_, entry.program);
  executor_.begin(*first_, entry.program, signature, takes_shortcuts ? &shortcuts_ : nullptr);
  checker_.begin(signature);
  return true;
}

void Collectives::hear_from(Port& port) {
  shortcuts_.take_offers(port);
  refuse_leftover(port, checker_.finished());
  if (running_ && &port == &executor_.stalled_on()) advance();
}

void Collectives::advance() {
  while (executor_.advance()) {
    for (const auto& port : ports_.in(Lane::collective)) {
      port->reclaim();
      refuse_leftover(*port, checker_.begun());
    }
    checker_.finish();
    ports_.finish(*std::exchange(first_, first_->next));
    if (!begin()) return;
  }
  if (executor_.met_stranger()) [[unlikely]]
    judge_stranger();
}

void Collectives::refuse_leftover(const Port& port, std::uint64_t last_finished) const {
  const Frame* const frame = port.front();
  if (frame != nullptr && frame->header->signature.call <= last_finished) [[unlikely]] {
    checker_.refuse_leftover(port.peer(), frame->header->signature);
  }
}

// A frame of a later call shows that the peer's call differed, but not how. The answer to a probe will.
void Collectives::judge_stranger() const {
  const Port& port = executor_.stalled_on();
  const Signature& theirs = port.front()->header->signature;
  const Signature& mine = executor_.expected();
  if (theirs.call > mine.call) return;
  if (theirs.call == mine.call && theirs != mine)
    throw mismatch_error(ports_.rank(), mine, port.peer(), theirs);
  checker_.refuse_leftover(port.peer(), theirs);
}

void Collectives::hear(Port& from, const Notice& notice) {
  checker_.hear(from, notice);
  blame_.hear(from, notice);
  pass_blame_on();
}

void Collectives::pass_blame_on() { blame_.pass_on(running_ ? &executor_.stalled_on() : nullptr); }

void Collectives::tick(Clock::time_point now) {
  pass_blame_on();
  const Call* const late_call = overdue(now);
  if (!running_) {
    if (late_call == nullptr) return;
    throw Error(ErrorCode::timeout,
                fmt::format("{} timed out after {} s: rank {} has not committed an earlier tile",
                            name_of(late_call->signature.kind), late_call->timeout.count(), ports_.rank()),
                {ports_.rank()});
  }
  Port& port = executor_.stalled_on();
  const std::string running = fmt::format("{} on rank {}", describe(first_->signature), ports_.rank());
  if (const auto error = port.unreachable_error(running, now)) throw Error(*error);

  // Plans that differ may never meet. Each waiting rank asks the one that it waits for, so the chain
  // ends at a rank that is late, or at one that disagrees.
  const Seconds patience = std::min(Seconds(1), first_->timeout / 3);
  if ((first_->waited(now) >= patience || executor_.met_stranger() || blame_.asked()) &&
      std::exchange(probed_, &port) != &port) {
    port.notify(CallProbe{first_->signature});
  }
  if (late_call == nullptr) return;
  const int late = blame_.behind(port);
  throw Error(
      ErrorCode::timeout,
      fmt::format("{} timed out after {} s: {} is waiting for rank {}: {}. If that rank is only slow, raise "
                  "TROUPE_TIMEOUT or the call's timeout",
                  name_of(late_call->signature.kind), late_call->timeout.count(), running, late,
                  blame_.excuse(port, first_->signature)),
      {late});
}

// A tile's time runs from its commit.
Call* Collectives::overdue(Clock::time_point now) const {
  for (Call* call = first_; call != nullptr; call = call->next) {
    if (!uncommitted_.contains(call) && call->waited(now) >= call->timeout) return call;
  }
  return nullptr;
}

void Collectives::list(const CallVisitor& visit) const {
  for (Call* call = first_; call != nullptr; call = call->next)
    visit(*call, call == first_ && running_ ? executor_.awaited() : -1);
}

void Collectives::surrender(const std::function<void(Call&)>& take) {
  running_ = false;
  uncommitted_.clear();
  shortcuts_.drop();
  for (const auto& port : ports_.in(Lane::collective)) port->reclaim();
  while (first_ != nullptr) take(*std::exchange(first_, first_->next));
}

}  // namespace troupe
