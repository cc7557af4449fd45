#include "actors/rank/rank.hpp"

#include <fmt/format.h>

#include <utility>

#include "actors/rank/membership/overlay.hpp"

namespace troupe {
namespace {

constexpr Seconds tick_interval{0.05};
constexpr Seconds linger_after_failure{1};
constexpr std::chrono::milliseconds stay_after_failed_join{400};

// Made in advance, and with no culprits, so that copying it allocates nothing.
const Error out_of_memory(ErrorCode::system, "out of memory");

}  // namespace

Rank::Rank(Loop& loop, ChannelManager& channels, std::uint64_t communicator, int rank, CommunicatorInfo group,
           Seconds peer_timeout, RankObserver* observer)
    : loop_(loop),
      channels_(channels),
      communicator_(communicator),
      observer_(observer),
      group_(std::move(group)),
      ports_(loop, channels, communicator, rank, group_),
      checker_(ports_),
      collectives_(ports_, checker_, windows_, group_),
      messenger_(ports_, group_),
      one_sided_(ports_, windows_),
      streams_(
          loop, !group_.crowded, [this] { loop_.tell(*this, StreamProgress{}); },
          [this](Seconds delay) {
            CafRuntime::send_later(*this, Loop::bind_message(*this, StreamPollDue{}), delay);
          }),
      detector_(ports_, channels.suspensions(), peer_timeout),
      agreement_(loop, communicator, ports_, detector_),
      agreements_(loop, channels, communicator, ports_, detector_) {
  // Reserve now, because a request to leave would never finish if adding it to the list threw.
  leave_calls_.reserve(4);
}

std::string Rank::name() const {
  return fmt::format("rank {} of communicator {:x}", ports_.rank(), communicator_);
}

bool Rank::holds(fsm::Rank::Guard guard) const {
  using enum fsm::Rank::Guard;
  switch (guard) {
    case always: return true;
    case overlay_open: return is_overlay_open();
    case idle: return this->idle();
    case drained:
      return this->idle() && one_sided_.unacknowledged_put() == nullptr &&
             (!confirm_on_leave_ ||
              (checker_.has_requested_confirmation() && checker_.unconfirmed() == nullptr));
    case channels_closed: return !channels_.has_channels(communicator_);
    case never_shrunk: return !agreement_.has_started();
    case shrink_finished: return shrink_.call == nullptr;
  }
  return false;
}

bool Rank::is_overlay_open() const { return join_call_ != nullptr && unanswered_neighbours(ports_).empty(); }

void Rank::handle(const Join& message) {
  if (machine_.fire(Event::join, *this) != Action::open_overlay_links) return;
  join_call_ = message.call;
  leaves_on_failure_ = message.leaves_on_failure;
  if (observer_ != nullptr) ports_.trace_to(observer_->on_join(*this, message.members, message.name));
  channels_.attach(communicator_, {Loop::retain(*this), ports_.rank(), message.members, ports_.geometries()});
  open_overlay(ports_);
  CafRuntime::send_later(*this, Loop::bind_message(*this, HeartbeatDue{}), detector_.interval());
  if (message.failure) {
    for (const int rank : message.failure->culprits()) detector_.suspect(rank);
    throw Error(*message.failure);
  }
  finish_message();
}

void Rank::handle(const Start& message) {
  Call& call = *message.call;
  if (call.gpu) [[unlikely]]
    watch_stream(call);
  is_collective(call.signature.kind) ? start_collective(call) : start_point_to_point(call);
}

void Rank::watch_stream(const Call& call) {
  // Nothing would take the watcher off the loop again once the rank has closed.
  if (accepts_traffic()) streams_.watch(call.gpu->job);
}

void Rank::handle(const StreamProgress& /*message*/) {
  if (accepts_traffic()) {
    collectives_.on_stream_progress();
    messenger_.on_stream_progress();
  }
  finish_message();
}

void Rank::start_collective(Call& call) {
  if (machine_.fire(Event::call, *this) == Action::refuse) {
    refuse(call);
  } else {
    history_.record_collective(call);
    collectives_.start(call);
  }
  finish_message();
}

void Rank::start_point_to_point(Call& call) {
  const CallKind kind = call.signature.kind;
  history_.record_call(call);
  ports_.begin(call);
  if (machine_.fire(Event::call, *this) == Action::refuse) {
    refuse(call);
  } else if (kind == CallKind::send) {
    messenger_.send(call);
  } else if (!is_one_sided(kind)) {
    messenger_.receive(call);
  } else {
    start_one_sided(call);
  }
  finish_message();
}

void Rank::start_one_sided(Call& call) { one_sided_.start(call); }

// A program may poll millions of times, so a miss is neither recorded nor traced.
void Rank::handle(const TryProbe& message) {
  Call& call = *message.call;
  if (!accepts_traffic() || messenger_.has_message_for(call)) return start_point_to_point(call);
  call.peer = -1;
  call.finish();
}

void Rank::handle(const Cancel& message) {
  if (accepts_traffic()) cancel(message.call);
  finish_message();
}

void Rank::cancel(const Call* call) {
  messenger_.cancel(call);
  one_sided_.cancel(call);
}

void Rank::handle(const ReleaseClaim& message) {
  if (accepts_traffic()) messenger_.release_claim(message.claim);
  finish_message();
}

void Rank::handle(const CommitTile& message) {
  if (accepts_traffic()) collectives_.commit(message.call);
  finish_message();
}

void Rank::handle(const AddWindow& message) {
  if (accepts_traffic()) windows_.add_window(message.window);
  finish_message();
}

void Rank::handle(const RemoveWindow& message) {
  if (accepts_traffic()) {
    windows_.remove_window(message.window);
    one_sided_.remove_window(message.window);
  }
  finish_message();
}

void Rank::handle(const Leave& message) {
  const Action action = machine_.fire(Event::leave, *this);
  leave_calls_.push_back(message.call);
  if (action == Action::drain) {
    confirm_on_leave_ = message.mode == Leave::Mode::confirm;
    cancel(nullptr);
  }
  if (message.mode == Leave::Mode::no_wait && !idle()) {
    leave_calls_.pop_back();
    message.call->finish();
  }
  if (action == Action::close_channels) close_channels();
  if (action == Action::close_failed) close_failed();
  if (action == Action::finish_leave) finish_leave();
  if (message.mode == Leave::Mode::confirm && collectives_.has_uncommitted_tiles()) {
    throw Error(
        ErrorCode::aborted,
        fmt::format("rank {} closed the communicator before it had committed every tile", ports_.rank()),
        {ports_.rank()});
  }
  finish_message();
}

void Rank::handle(const Tick& /*message*/) {
  ticking_ = false;
  if (accepts_traffic()) {
    const Clock::time_point now = Clock::now();
    history_.stamp(now);
    check_join(now);
    collectives_.tick(now);
    if (!idle()) messenger_.tick(now, !repair_overlay(ports_) && ports_.size() > 1);
    one_sided_.tick(now);
    check_close(now);
  }
  if (shrink_.call != nullptr || !agreements_.idle()) detector_.check_local_deaths();
  advance_agreements();
  // A failed join is reported after a delay. If this rank left at once, neighbours that are still dialling
  // would mistake it for the rank that caused the failure.
  if (join_call_ != nullptr && Clock::now() >= fail_join_at_) {
    refuse(*std::exchange(join_call_, nullptr));
  }
  finish_message();
}

template <class Message>
void Rank::update_port(const Message& message) {
  Port& port = ports_.at(message.from);
  port.on_message(message);
  resume(port, message.from);
}

inline void Rank::resume(Port& port, ChannelEnd end) {
  const auto lane = static_cast<Lane>(end.tag);
  if (lane == Lane::collective) collectives_.on_port_update(port);
  if (lane == Lane::message) messenger_.on_port_update(port);
  if (lane == Lane::window) one_sided_.on_port_update(port);
}

void Rank::handle(const Opened& message) {
  history_.record_opened(message.from);
  const Action action = machine_.fire(Event::traffic, *this);
  if (action == Action::advance) update_port(message);
  if (action == Action::report_failure) ports_.at(message.from).notify(failure_notice());
  finish_message();
}

void Rank::handle(const Arrived& message) {
  if (accepts_traffic()) update_port(message);
  finish_message();
}

void Rank::handle(const Credit& message) {
  if (accepts_traffic()) update_port(message);
  finish_message();
}

void Rank::handle(const Copied& message) {
  if (accepts_traffic()) one_sided_.on_copied(ports_.at(message.from), message);
  finish_message();
}

void Rank::handle(const NoticeArrived& message) {
  const Action action = machine_.fire(Event::traffic, *this);
  const auto lane = static_cast<Lane>(message.from.tag);
  if (action != Action::ignore) ports_.at(message.from).on_message(message);
  if (action != Action::ignore && lane == Lane::control) on_control_notice(message);
  if (action == Action::advance) {
    if (const auto* fault_notice = std::get_if<Fault>(&message.notice)) throw fault_notice->error();
    Port& port = ports_.at(message.from);
    collectives_.on_notice(port, message.notice);
    if (!ticking_ && collectives_.has_news()) start_ticking();
    // A call may have been waiting to learn whether the peer can reach a window.
    if (windows_.on_notice(port, message.notice, lane == Lane::window)) resume(port, message.from);
  }
  advance_agreements();
  finish_message();
}

void Rank::handle(const Lost& message) {
  if (static_cast<Lane>(message.from.tag) == Lane::control) detector_.on_lost(message);
  history_.record_lost(message.from);
  if (accepts_traffic()) update_port(message);
  advance_agreements();
  finish_message();
}

void Rank::handle(const Ended& message) {
  channels_.free(message.key);
  finish_message();
}

void Rank::on_fault(const Error& cause) {
  const Action action = machine_.fire(Event::fault, *this);
  if (action == Action::abandon_shrink) abandon_shrink(cause);
  if (action == Action::fail || action == Action::fail_and_close) fail(cause);
  if (action == Action::fail_and_close) close_failed();
  // The fault may have cut short the handler that would have advanced the agreements.
  if (!ticking_ && !agreements_.idle()) start_ticking();
  finish_message();
}

void Rank::finish_message() {
  if (const Action action = machine_.fire(Event::done, *this); action != Action::ignore) [[unlikely]]
    run_done_action(action);
  // Deadlines are checked on each tick, so a rank that waits for nothing needs no ticks.
  if (!ticking_ && (!idle() || join_call_ != nullptr || shrink_.call != nullptr ||
                    machine_.state() == fsm::Rank::State::draining)) {
    start_ticking();
  }
}

void Rank::run_done_action(Action action) {
  if (action == Action::finish_join) {
    channels_.on_joined(communicator_);
    std::exchange(join_call_, nullptr)->finish();
  }
  if (action == Action::finish_leave) finish_leave();
  if (action == Action::close_channels) close_channels();
  if (action == Action::agree) advance_shrink();
  if (action == Action::drain) messenger_.finish_cancelling();
  const bool shrink_finished = action == Action::agree && shrink_.call == nullptr;
  const bool requests_confirmation =
      action == Action::drain && idle() && !checker_.has_requested_confirmation();
  if (requests_confirmation) checker_.request_confirmation();
  // These actions may have made the next guard true, and no further message is certain to come.
  if (requests_confirmation || shrink_finished || action == Action::close_channels) finish_message();
}

void Rank::start_ticking() {
  ticking_ = true;
  CafRuntime::send_later(*this, Loop::bind_message(*this, Tick{}), tick_interval);
}

void Rank::check_join(Clock::time_point now) {
  if (join_call_ == nullptr) return;
  const std::string waiter = fmt::format("rank {}, while joining,", ports_.rank());
  // Name every unreachable neighbour. Some may have left because another died, but this rank cannot tell
  // which.
  std::optional<ErrorCode> code;
  std::vector<std::string> reasons;
  std::vector<int> culprits;
  for (const auto& port : ports_.created(Lane::control)) {
    const auto error = port->unreachable_error(waiter, now);
    if (!error || port->has_heard_from_peer()) continue;
    code = code.value_or(error->code());
    reasons.emplace_back(error->what());
    culprits.insert(culprits.end(), error->culprits().begin(), error->culprits().end());
  }
  std::ranges::sort(culprits);
  if (code) throw Error(*code, fmt::to_string(fmt::join(reasons, "; ")), culprits);
  if (join_call_->waited(now) < join_call_->timeout) return;
  const std::vector<int> silent = unanswered_neighbours(ports_);
  throw Error(ErrorCode::timeout,
              fmt::format("{} had no answer in {} s from rank {}", waiter, join_call_->timeout.count(),
                          fmt::join(silent, ", ")),
              silent);
}

const Port* Rank::port_blocking_close() const {
  const Port* const unconfirmed = confirm_on_leave_ ? checker_.unconfirmed() : nullptr;
  return unconfirmed != nullptr ? unconfirmed : one_sided_.unacknowledged_put();
}

void Rank::check_close(Clock::time_point now) {
  const Port* const port = port_blocking_close();
  if (port == nullptr || leave_calls_.empty()) return;
  const Seconds limit = confirm_on_leave_ ? leave_calls_.front()->timeout : detector_.peer_timeout();
  if (leave_calls_.front()->waited(now) < limit) return;
  const int late = collectives_.stall_tracker().root_cause(*port);
  throw Error(
      ErrorCode::timeout,
      fmt::format("close on rank {} timed out: rank {} has not finished {}", ports_.rank(), late,
                  port == one_sided_.unacknowledged_put() ? "a call on a window" : describe(checker_.last())),
      {late});
}

void Rank::fail(const Error& cause) {
  failure_ = cause;
  fail_join_at_ = Clock::now() + stay_after_failed_join;
  // A failed rank ignores later faults, so its calls must be finished now even if reporting this fault
  // throws.
  const auto ignoring_errors = [](const auto& step) {
    try {
      step();
    } catch (const std::exception& error) {
      log(LogLevel::warn, error.what());
    }
  };
  ignoring_errors([&] {
    log(LogLevel::info, fmt::format("{} has failed: {}", name(), cause.what()));
    ports_.notify_all(Fault::of(cause));
  });
  windows_.cut_off();
  if (observer_ != nullptr) ignoring_errors([&] { observer_->on_failure(*this); });
  const auto fail_call = [this](Call& call) { refuse(call); };
  collectives_.fail_all(cause, fail_call);
  messenger_.fail_all(fail_call);
  one_sided_.fail_all(fail_call);
  if (join_call_ != nullptr && !leaves_on_failure_) refuse(*std::exchange(join_call_, nullptr));
}

void Rank::refuse(Call& call) {
  call.fatal = failure_.has_value();
  try {
    if (call.new_communicator != 0) channels_.detach(call.new_communicator, {});
    call.error = failure_.value_or(Error(
        ErrorCode::closed, fmt::format("{}: the communicator is closed", name_of(call.signature.kind))));
  } catch (const std::bad_alloc&) {
    call.error = out_of_memory;
  }
  ports_.finish(call);
}

// A failed rank lacks its error only if there was no memory to make or store it.
Fault Rank::failure_notice() const { return Fault::of(failure_.value_or(out_of_memory)); }

void Rank::close_channels() {
  abandon_agreements();
  release_windows();
  channels_.detach(communicator_, {Goodbye{checker_.last()}, detector_.peer_timeout()});
}

void Rank::close_failed() {
  abandon_shrink({ErrorCode::closed, "shrink: the communicator was closed meanwhile"});
  abandon_agreements();
  release_windows();
  // A failed rank sends no Goodbye, so it uses Departed to take itself out of the survivors' quorum. It may
  // do that only if no group can have counted on its vote.
  if (!agreement_.has_voted() && !agreements_.has_voted())
    ports_.notify_all(Lane::control, Departed{{ports_.rank()}});
  channels_.detach(communicator_, {failure_notice(), linger_after_failure});
}

void Rank::release_windows() {
  // Blocking the peers' puts copies every window, so skip it on a clean close.
  if (!confirm_on_leave_ || one_sided_.has_cancelled_wait()) windows_.block_peer_puts();
  windows_.retire();
}

void Rank::finish_leave() {
  streams_.clear();
  ports_.trace_to(nullptr);
  if (observer_ != nullptr) observer_->on_close(*this);
  for (Call* call : std::exchange(leave_calls_, {})) {
    call->error = failure_;
    call->finish();
  }
}

}  // namespace troupe
