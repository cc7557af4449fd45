// The rank actor's handlers for heartbeats, shrinking and other agreements.
#include <fmt/core.h>

#include "actors/rank/rank.hpp"
#include "platform/os/system.hpp"

namespace troupe {
namespace {

const Error closed_to_agreements(ErrorCode::closed, "the communicator is closed");

}  // namespace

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
  if (!agreements_.on_notice(message.from.peer, message.notice))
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
  agreement_.begin({.finished = checker_.finished(), .allow_minority = message.allow_minority});
  finish_message();
}

void Rank::advance_shrink() {
  try {
    if (const ShrinkDecision* const decision = agreement_.advance_for(*shrink_.call)) {
      *shrink_.decision = *decision;
      std::exchange(shrink_.call, nullptr)->finish();
    }
  } catch (const Error& error) {
    abandon_shrink(error);
  }
}

void Rank::handle(const Agree& message) {
  if (machine_.fire(Event::traffic, *this) == Action::ignore) return message.call->fail(closed_to_agreements);
  try {
    agreements_.start(message);
  } catch (...) {
    message.call->fail(as_error(std::current_exception()));
    throw;
  }
  advance_agreements();
  finish_message();
}

void Rank::advance_agreements() {
  if (agreements_.idle()) return;
  // The others now take this rank for lost, so a communicator that was healthy cannot stay so.
  if (const std::optional<Error> error = agreements_.advance(); error && !failure_) throw Error(*error);
  if (!ticking_ && !agreements_.idle()) start_ticking();
}

void Rank::abandon_agreements() { agreements_.abandon_all(closed_to_agreements); }

void Rank::abandon_shrink(const Error& cause) {
  if (shrink_.call == nullptr) return;
  agreement_.abandon();
  channels_.detach(shrink_.call->new_communicator, {});
  std::exchange(shrink_.call, nullptr)->fail(cause);
}

}  // namespace troupe
