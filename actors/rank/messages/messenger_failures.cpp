// How the messenger ends calls that are cancelled, time out, or lose their peer.
#include <fmt/core.h>

#include <utility>

#include "actors/rank/messages/messenger.hpp"

namespace troupe {

std::string Messenger::describe(const Call& call) const {
  return fmt::format("{} with {} on rank {}", name_of(call.signature.kind), describe_tag(call.tag()),
                     ports_.rank());
}

void Messenger::fail(Call& call, Error cause) {
  call.error = std::move(cause);
  if (call.posted_as != 0) posted_.remove(call);
  finish(call);
}

void Messenger::fail_as_cancelled(Call& call) {
  fail(call, {ErrorCode::cancelled, describe(call) + " was cancelled"});
}

void Messenger::withdraw(Call& send) {
  Peer& to = peer_state(send.peer);
  // A send gets its number when it leaves the queue.
  if (send.signature.call == 0) {
    const auto queued = to.queued_sends.back() == &send ? to.queued_sends.end() - 1
                                                        : std::ranges::find(to.queued_sends, &send);
    to.queued_sends.erase(queued);
    fail_as_cancelled(send);
  } else if (to.announced.contains(send.signature.call) && !std::exchange(send.is_withdrawing, true)) {
    to.control_frames.emplace_back(FrameKind::withdraw, send.signature);
  }
  write(to);
}

void Messenger::drop_envelope(Peer& from, const Signature& envelope) {
  UnexpectedMessages::Entry* const stored = unexpected_.find_envelope(from.port.peer(), envelope.call);
  if (stored == nullptr || stored->claim != 0) return;
  --from.unmatched;
  unexpected_.remove(*stored);
  from.control_frames.emplace_back(FrameKind::withdrawn, envelope);
}

bool Messenger::has_frames_in_transit_to_self() const {
  const Peer* const self = peers_by_rank_[ports_.rank()];
  const auto is_own = [this](const auto& held) { return held.first->peer == ports_.rank(); };
  return self != nullptr &&
         (std::ranges::any_of(held_clearances_, is_own) || !self->queued_sends.empty() ||
          !self->control_frames.empty() || self->port.frames_sent() != self->port.frames_received());
}

void Messenger::cancel(const Call* address) {
  if (address != nullptr) {
    Call* const call = pending_.find(address);
    if (call == nullptr) return;
    if (call->posted_as != 0) return fail_as_cancelled(*call);
    if (call->cancellable) withdraw(*call);
    return;
  }
  const bool expects_own_messages = has_frames_in_transit_to_self();
  pending_.for_each([&](Call& call) {
    if (call.posted_as != 0 && !(expects_own_messages && accepts_source(call, ports_.rank())))
      fail_as_cancelled(call);
  });
}

void Messenger::finish_cancelling() {
  Peer* const self = peers_by_rank_[ports_.rank()];
  if (self == nullptr || has_frames_in_transit_to_self()) return;
  if (!posted_.empty()) cancel(nullptr);
  while (!self->announced.empty())
    fail_as_cancelled(*self->announced.extract(self->announced.begin()).mapped());
}

void Messenger::tick(Clock::time_point now, bool alone) {
  for (const auto& other : peers_) {
    if (const auto error =
            other->port.unreachable_error(fmt::format("a message on rank {}", ports_.rank()), now))
      fail_transfers(*other, *error);
  }
  if (ticks_to_skip_ > 0) {
    --ticks_to_skip_;
    return;
  }
  alone = alone && std::ranges::all_of(ports_.created(Lane::message), [&](const auto& port) {
            return port->ended() || port->peer() == ports_.rank();
          });
  std::size_t calls = 0;
  pending_.for_each([&](Call& call) {
    ++calls;
    if (call.posted_as == 0) return check_deadline(call, now);
    if (std::optional<Error> error = receive_error(call, now, alone)) fail(call, std::move(*error));
  });
  // Checking a million calls on every tick would leave no time to run them.
  constexpr std::size_t calls_per_tick = 1U << 16;
  ticks_to_skip_ = calls / calls_per_tick;
}

// A transfer that the peer may know of cannot be cancelled, so its timeout fails the whole communicator.
void Messenger::check_deadline(Call& call, Clock::time_point now) const {
  if (call.gpu) {
    GpuCall& gpu = *call.gpu;
    const Seconds limit = call.timeout == never ? gpu.stream_timeout : call.timeout;
    if (gpu.job->has_run(gpu.last_batch())) {
      gpu.stream_wait = {};
    } else if (gpu.stream_wait.elapsed(now) >= limit || call.waited(now) >= call.timeout) {
      throw stream_timeout_error(call, limit, ports_.rank());
    }
  }
  if (call.waited(now) < call.timeout) return;
  throw Error(ErrorCode::timeout,
              fmt::format("{} timed out after {} s, waiting for rank {}", describe(call),
                          call.timeout.count(), call.peer),
              {call.peer});
}

std::optional<Error> Messenger::receive_error(Call& receive, Clock::time_point now, bool alone) {
  const bool from_any = receive.peer < 0;
  if (receive.waited(now) >= receive.timeout) {
    return Error(
        ErrorCode::timeout,
        fmt::format("{} timed out after {} s with no message from {}", describe(receive),
                    receive.timeout.count(), from_any ? "any rank" : fmt::format("rank {}", receive.peer)),
        from_any ? std::vector<int>() : std::vector{receive.peer});
  }
  if (from_any && alone)
    return Error(ErrorCode::peer_lost, describe(receive) + " cannot finish: every other rank has left");
  if (from_any || !peer_state(receive.peer).port.ended()) return std::nullopt;
  return peer_state(receive.peer).port.unreachable_error(describe(receive), now);
}

void Messenger::for_each_call(const CallVisitor& visit) const {
  pending_.for_each([&](Call& call) { visit(call, call.peer); });
}

// Each queue is emptied before its calls are finished, so that it holds no finished call if copying the error
// throws.
void Messenger::fail_transfers(Peer& other, const Error& cause) {
  other.port.reclaim();
  other.control_frames.clear();
  if (Call* const call = std::exchange(other.reassembly.receive, nullptr)) fail(*call, cause);
  for (Call* call : std::exchange(other.queued_sends, {})) fail(*call, cause);
  for (const auto& [number, call] : std::exchange(other.announced, {}))
    call->is_withdrawing ? fail_as_cancelled(*call) : fail(*call, cause);
  for (Stream* stream : {&other.outgoing, &other.incoming}) {
    for (const auto& [call, envelope] : std::exchange(stream->calls, {})) fail(*call, cause);
    stream->begun = false;
  }
}

void Messenger::clear_queues(Peer& other) {
  other.port.reclaim();
  other.queued_sends.clear();
  other.announced.clear();
  other.reassembly.receive = nullptr;
  for (Stream* stream : {&other.outgoing, &other.incoming}) {
    stream->calls.clear();
    stream->begun = false;
  }
}

void Messenger::fail_all(const std::function<void(Call&)>& fail_call) {
  for (const auto& other : peers_) clear_queues(*other);
  posted_.clear();
  staged_.clear();
  held_clearances_.clear();
  while (!pending_.empty()) fail_call(pending_.pop());
}

}  // namespace troupe
