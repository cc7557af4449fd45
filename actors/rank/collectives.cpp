#include "actors/rank/collectives.hpp"

#include <fmt/core.h>

#include <utility>

namespace troupe {

void Collectives::start(Call& call) {
  if (first_ != nullptr) {
    last_ = last_->next = &call;
    return;
  }
  first_ = last_ = &call;
  begin();
  advance();
}

void Collectives::begin() {
  const Programs::Entry& entry = programs_.find(*first_);
  Signature& signature = first_->signature;
  signature.call = agreement_.begun() + 1;
  signature.plan = entry.recipe;
  probed_ = nullptr;
  execution_.begin(*first_, entry.program, signature);
  agreement_.begin(signature);
}

void Collectives::hear_from(Port& port) {
  refuse_leftover(port, agreement_.finished());
  if (first_ != nullptr && &port == &execution_.stalled_on()) advance();
}

void Collectives::advance() {
  while (execution_.advance()) {
    for (const auto& port : ports_.in(Lane::collective)) refuse_leftover(*port, agreement_.begun());
    agreement_.finish();
    std::exchange(first_, first_->next)->finish();
    if (first_ == nullptr) return;
    begin();
  }
  if (execution_.met_stranger()) [[unlikely]]
    judge_stranger();
}

void Collectives::refuse_leftover(const Port& port, std::uint64_t last_finished) const {
  const Frame* const frame = port.front();
  if (frame != nullptr && frame->header->signature.call <= last_finished) [[unlikely]] {
    agreement_.refuse_leftover(port.peer(), frame->header->signature);
  }
}

// A frame of a later call shows that the peer's call differed, but not how. The answer to a probe will.
void Collectives::judge_stranger() const {
  const Port& port = execution_.stalled_on();
  const Signature& theirs = port.front()->header->signature;
  const Signature& mine = execution_.expected();
  if (theirs.call > mine.call) return;
  if (theirs.call == mine.call && theirs != mine)
    throw mismatch_error(ports_.rank(), mine, port.peer(), theirs);
  agreement_.refuse_leftover(port.peer(), theirs);
}

void Collectives::hear(Port& from, const Notice& notice) {
  agreement_.hear(from, notice);
  blame_.hear(from, notice);
  pass_blame_on();
}

void Collectives::pass_blame_on() {
  blame_.pass_on(first_ == nullptr ? nullptr : &execution_.stalled_on(), agreement_.finished());
}

void Collectives::tick(Clock::time_point now) {
  pass_blame_on();
  if (first_ == nullptr) return;
  Port& port = execution_.stalled_on();
  const std::string running = fmt::format("{} on rank {}", describe(first_->signature), ports_.rank());
  if (const auto error = port.dead_end(running, now)) throw Error(*error);

  // Plans that differ may never meet. Each waiting rank asks the one that it waits for, so the chain
  // ends at a rank that is late, or at one that disagrees.
  const Seconds patience = std::min(Seconds(1), first_->timeout / 3);
  if ((first_->waited(now) >= patience || execution_.met_stranger() || blame_.asked()) &&
      std::exchange(probed_, &port) != &port) {
    port.notify(Probe{first_->signature});
  }
  for (Call* call = first_; call != nullptr; call = call->next) {
    if (call->waited(now) < call->timeout) continue;
    const int late = blame_.behind(port);
    throw Error(
        ErrorCode::timeout,
        fmt::format("{} timed out after {} s: {} is waiting for rank {}. If that rank is only slow, raise "
                    "TROUPE_TIMEOUT or the call's timeout",
                    name_of(call->signature.collective), call->timeout.count(), running, late),
        {late});
  }
}

void Collectives::surrender(const std::function<void(Call&)>& take) {
  while (first_ != nullptr) take(*std::exchange(first_, first_->next));
}

}  // namespace troupe
