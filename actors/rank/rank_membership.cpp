// The rank actor's handlers for heartbeats and for shrinking.
#include <fmt/core.h>

#include "actors/rank/rank.hpp"

namespace troupe {

void Rank::handle(const HeartbeatDue& /*message*/) {
  const Action action = machine_.fire(Event::traffic, *this);
  if (action == Action::ignore) return;
  CafRuntime::send_later(*this, Loop::bind_message(*this, HeartbeatDue{}), detector_.interval());
  const Clock::time_point now = Clock::now();
  collectives_.on_heartbeat(now);
  history_.stamp(now);
  const bool has_failed = action == Action::report_failure;
  const std::optional<Error> silence = detector_.send_heartbeats(has_failed);
  if (silence && !has_failed) throw Error(*silence);
  if (observer_ != nullptr) observer_->on_heartbeat(*this, ports_, now, detector_.interval());
  finish_message();
}

// This also runs after a failure, because a shrink needs the control links.
void Rank::on_control_notice(const NoticeArrived& message) {
  if (std::holds_alternative<Goodbye>(message.notice)) ports_.on_goodbye(message.from.peer);
  detector_.on_notice(message);
  agreement_.on_notice(message.from.peer, message.notice);
  if (const auto* report = std::get_if<WaitReport>(&message.notice);
      report != nullptr && observer_ != nullptr)
    observer_->on_wait_report(*this, message.from.peer, *report);
}

void Rank::handle(const Shrink& message) {
  const Action action = machine_.fire(Event::shrink, *this);
  if (action == Action::refuse) {
    message.call->fail({ErrorCode::closed, "shrink: the communicator is closed, or has been shrunk already"});
    return;
  }
  shrink_ = message;
  if (observer_ != nullptr) observer_->on_shrink(*this, message.call->new_communicator);
  if (action == Action::fail_and_agree)
    fail({ErrorCode::aborted, fmt::format("rank {} called shrink", ports_.rank()), {ports_.rank()}});
  // Expect the new communicator before voting, since any survivor may dial it as soon as all have voted.
  channels_.expect(message.call->new_communicator);
  agreement_.begin(checker_.finished(), message.allow_minority);
  finish_message();
}

void Rank::agree() {
  Call& call = *shrink_.call;
  const bool out_of_time = call.waited(Clock::now()) >= call.timeout;
  try {
    if (const ShrinkDecision* const decision = agreement_.advance(out_of_time)) {
      *shrink_.decision = *decision;
      std::exchange(shrink_.call, nullptr)->finish();
    } else if (out_of_time) {
      const std::vector<int> late = agreement_.awaited_ranks();
      if (agreement_.leader_has_begun()) {
        throw Error(
            ErrorCode::timeout,
            fmt::format("shrink on rank {} timed out after {} s. Rank {}, which leads it, is waiting for "
                        "another, which its own error names. Every survivor must call it",
                        ports_.rank(), call.timeout.count(), late.at(0)));
      }
      throw Error(
          ErrorCode::timeout,
          fmt::format("shrink on rank {} timed out after {} s, waiting for {}. Every survivor must call it",
                      ports_.rank(), call.timeout.count(), list_ranks(late)),
          late);
    }
  } catch (const Error& error) {
    abandon_shrink(error);
  }
}

void Rank::abandon_shrink(const Error& cause) {
  if (shrink_.call == nullptr) return;
  agreement_.abandon();
  channels_.detach(shrink_.call->new_communicator, {});
  std::exchange(shrink_.call, nullptr)->fail(cause);
}

}  // namespace troupe
