#include "actors/rank/rank.hpp"

#include <fmt/format.h>

#include <utility>

#include "actors/rank/membership/overlay.hpp"

namespace troupe {
namespace {

constexpr Seconds tick_interval{0.05};
constexpr Seconds linger_after_failure{1};
constexpr Seconds stay_after_failed_join{0.4};

// It names no culprit, so copying it allocates nothing.
const Error out_of_memory(ErrorCode::system, "out of memory");

}  // namespace

Rank::Rank(Loop& loop, ChannelManager& channels, std::uint64_t communicator, int rank, Group group,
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
      health_(ports_, channels.suspensions(), peer_timeout),
      recovery_(ports_, health_) {
  // A call to leave would be lost if listing it could throw.
  leaving_.reserve(4);
}

std::string Rank::name() const {
  return fmt::format("rank {} of communicator {:x}", ports_.rank(), communicator_);
}

bool Rank::holds(fsm::Rank::Guard guard) const {
  using enum fsm::Rank::Guard;
  switch (guard) {
    case always: return true;
    case linked: return is_linked();
    case idle: return this->idle();
    case settled:
      return this->idle() && one_sided_.creditor() == nullptr &&
             (!settle_ || (checker_.asked() && checker_.unsettled() == nullptr));
    case unlinked: return !channels_.has_channels(communicator_);
    case never_shrunk: return !has_shrunk_;
    case concluded: return shrink_.call == nullptr;
  }
  return false;
}

bool Rank::is_linked() const { return joining_ != nullptr && unlinked_neighbours(ports_).empty(); }

void Rank::handle(const Join& message) {
  if (machine_.fire(Event::join, *this) != Action::link_up) return;
  joining_ = message.call;
  leaves_on_failure_ = message.leaves_on_failure;
  if (observer_ != nullptr) ports_.trace_to(observer_->on_join(*this, message.members));
  channels_.attach(communicator_, {Loop::retain(*this), ports_.rank(), message.members, ports_.geometries()});
  open_overlay(ports_);
  CafRuntime::send_later(*this, Loop::bind_message(*this, HeartbeatDue{}), health_.interval());
  finish_turn();
}

void Rank::handle(const Start& message) {
  Call& call = *message.call;
  if (!is_collective(call.signature.kind)) {
    start_between_two(call);
  } else if (machine_.fire(Event::call, *this) == Action::refuse) {
    refuse(call);
  } else {
    history_.note_collective(call);
    collectives_.start(call);
  }
  finish_turn();
}

void Rank::start_between_two(Call& call) {
  const CallKind kind = call.signature.kind;
  history_.note_call(call);
  ports_.begin(call);
  if (machine_.fire(Event::call, *this) == Action::refuse) {
    refuse(call);
  } else if (kind == CallKind::send) {
    messenger_.send(call);
  } else if (kind == CallKind::recv) {
    messenger_.receive(call);
  } else {
    one_sided_.start(call);
  }
}

void Rank::handle(const Cancel& message) {
  if (takes_traffic()) cancel(message.call);
  finish_turn();
}

void Rank::cancel(const Call* call) {
  messenger_.cancel(call);
  one_sided_.cancel(call);
}

void Rank::handle(const CommitTile& message) {
  if (takes_traffic()) collectives_.commit(message.call);
  finish_turn();
}

void Rank::handle(const AddWindow& message) {
  if (takes_traffic()) windows_.adopt(message.window);
  finish_turn();
}

void Rank::handle(const RemoveWindow& message) {
  if (takes_traffic()) {
    windows_.forget(message.window);
    one_sided_.forget(message.window);
  }
  finish_turn();
}

void Rank::handle(const Leave& message) {
  const Action action = machine_.fire(Event::leave, *this);
  leaving_.push_back(message.call);
  if (action == Action::drain) {
    settle_ = message.mode == Leave::Mode::confirm;
    cancel(nullptr);
  }
  if (message.mode == Leave::Mode::no_wait && !idle()) {
    leaving_.pop_back();
    message.call->finish();
  }
  if (action == Action::part) part();
  if (action == Action::report) report();
  if (message.mode == Leave::Mode::confirm && collectives_.holds_tiles()) {
    throw Error(
        ErrorCode::aborted,
        fmt::format("rank {} closed the communicator before it had committed every tile", ports_.rank()),
        {ports_.rank()});
  }
  finish_turn();
}

void Rank::handle(const Tick& /*message*/) {
  ticking_ = false;
  if (takes_traffic()) {
    const Clock::time_point now = Clock::now();
    history_.date(now);
    check_join(now);
    collectives_.tick(now);
    if (!idle()) messenger_.tick(now, !repair_overlay(ports_) && ports_.size() > 1);
    one_sided_.tick(now);
    check_close(now);
  }
  if (shrink_.call != nullptr) health_.look_for_deaths();
  // Neighbours that are still dialling would take a rank that left at once for the one that died.
  if (failure_ && joining_ != nullptr && Clock::now() - failed_at_ >= stay_after_failed_join) {
    refuse(*std::exchange(joining_, nullptr));
  }
  finish_turn();
}

template <class Message>
void Rank::take_flow(const Message& message) {
  Port& port = ports_.at(message.from);
  port.on_message(message);
  resume(port, message.from);
}

inline void Rank::resume(Port& port, ChannelEnd end) {
  const auto lane = static_cast<Lane>(end.tag);
  if (lane == Lane::collective) collectives_.hear_from(port);
  if (lane == Lane::message) messenger_.hear_from(port);
  if (lane == Lane::window) one_sided_.hear_from(port);
}

void Rank::handle(const Opened& message) {
  history_.note_opened(message.from);
  const Action action = machine_.fire(Event::traffic, *this);
  if (action == Action::advance) take_flow(message);
  if (action == Action::warn_peer && failure_) ports_.at(message.from).notify(Fault::of(*failure_));
  finish_turn();
}

void Rank::handle(const Arrived& message) {
  if (takes_traffic()) take_flow(message);
  finish_turn();
}

void Rank::handle(const Credit& message) {
  if (takes_traffic()) take_flow(message);
  finish_turn();
}

void Rank::handle(const Copied& message) {
  if (takes_traffic()) one_sided_.hear(ports_.at(message.from), message);
  finish_turn();
}

void Rank::handle(const NoticeArrived& message) {
  const Action action = machine_.fire(Event::traffic, *this);
  const auto lane = static_cast<Lane>(message.from.tag);
  if (action != Action::ignore) ports_.at(message.from).on_message(message);
  if (action != Action::ignore && lane == Lane::control) hear_control(message);
  if (action == Action::advance) {
    if (const auto* news = std::get_if<Fault>(&message.notice)) throw news->error();
    Port& port = ports_.at(message.from);
    collectives_.hear(port, message.notice);
    // A call may have been waiting to learn whether the peer can reach a window.
    if (windows_.hear(port, message.notice, lane == Lane::window)) resume(port, message.from);
  }
  finish_turn();
}

void Rank::handle(const Lost& message) {
  if (static_cast<Lane>(message.from.tag) == Lane::control) health_.hear(message);
  history_.note_lost(message.from);
  if (takes_traffic()) take_flow(message);
  finish_turn();
}

void Rank::handle(const Ended& message) {
  channels_.free(message.key);
  finish_turn();
}

void Rank::on_fault(const Error& cause) {
  const Action action = machine_.fire(Event::fault, *this);
  if (action == Action::give_up) give_up_shrink(cause);
  if (action == Action::fail || action == Action::fail_and_part) fail(cause);
  if (action == Action::fail_and_part) part();
  finish_turn();
}

void Rank::finish_turn() {
  if (const Action action = machine_.fire(Event::done, *this); action != Action::ignore) [[unlikely]]
    conclude(action);
  // Only a rank that waits for something has deadlines.
  if (!ticking_ && (!idle() || joining_ != nullptr || shrink_.call != nullptr ||
                    machine_.state() == fsm::Rank::State::draining)) {
    start_ticking();
  }
}

void Rank::conclude(Action action) {
  if (action == Action::admit) std::exchange(joining_, nullptr)->finish();
  if (action == Action::report) report();
  if (action == Action::part) part();
  if (action == Action::confer) confer();
  const bool concluded = action == Action::confer && shrink_.call == nullptr;
  const bool asks = action == Action::drain && idle() && !checker_.asked();
  if (asks) checker_.ask_to_settle();
  if (asks || concluded || action == Action::part) finish_turn();
}

void Rank::start_ticking() {
  ticking_ = true;
  CafRuntime::send_later(*this, Loop::bind_message(*this, Tick{}), tick_interval);
}

void Rank::check_join(Clock::time_point now) {
  if (joining_ == nullptr) return;
  const std::string waiter = fmt::format("rank {}, while joining,", ports_.rank());
  // Some may have left because of another, and nothing here tells which; so all are named.
  std::optional<ErrorCode> code;
  std::vector<std::string> reasons;
  std::vector<int> culprits;
  for (const auto& port : ports_.in(Lane::control)) {
    const auto error = port->unreachable_error(waiter, now);
    if (!error || port->has_had_notice()) continue;
    code = code.value_or(error->code());
    reasons.emplace_back(error->what());
    culprits.insert(culprits.end(), error->culprits().begin(), error->culprits().end());
  }
  std::ranges::sort(culprits);
  if (code) throw Error(*code, fmt::to_string(fmt::join(reasons, "; ")), culprits);
  if (joining_->waited(now) < joining_->timeout) return;
  const std::vector<int> silent = unlinked_neighbours(ports_);
  throw Error(ErrorCode::timeout,
              fmt::format("{} had no answer in {} s from rank {}", waiter, joining_->timeout.count(),
                          fmt::join(silent, ", ")),
              silent);
}

const Port* Rank::awaited_to_close() const {
  const Port* const unsettled = settle_ ? checker_.unsettled() : nullptr;
  return unsettled != nullptr ? unsettled : one_sided_.creditor();
}

void Rank::check_close(Clock::time_point now) {
  const Port* const port = awaited_to_close();
  if (port == nullptr || leaving_.empty()) return;
  const Seconds limit = settle_ ? leaving_.front()->timeout : health_.peer_timeout();
  if (leaving_.front()->waited(now) < limit) return;
  const int late = collectives_.blame().behind(*port);
  throw Error(ErrorCode::timeout,
              fmt::format("close on rank {} timed out: rank {} has not finished {}", ports_.rank(), late,
                          port == one_sided_.creditor() ? "a call on a window" : describe(checker_.last())),
              {late});
}

void Rank::fail(const Error& cause) {
  failure_ = cause;
  failed_at_ = Clock::now();
  // Later faults are ignored, so the calls must be finished now even if reporting this one throws.
  const auto report_with = [](const auto& step) {
    try {
      step();
    } catch (const std::exception& error) {
      log(LogLevel::warn, error.what());
    }
  };
  report_with([&] {
    log(LogLevel::info, fmt::format("{} has failed: {}", name(), cause.what()));
    ports_.notify_all(Fault::of(cause));
  });
  windows_.cut_off();
  if (observer_ != nullptr) report_with([&] { observer_->on_failure(*this); });
  const auto take = [this](Call& call) { refuse(call); };
  collectives_.surrender(take);
  messenger_.surrender(take);
  one_sided_.surrender(take);
  if (joining_ != nullptr && !leaves_on_failure_) refuse(*std::exchange(joining_, nullptr));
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

void Rank::part() {
  give_up_shrink({ErrorCode::closed, "shrink: the communicator was closed meanwhile"});
  // That takes a copy of each window, which a program that closes in good order is spared.
  if (!settle_ || one_sided_.gave_up_a_wait()) windows_.stop_puts();
  windows_.retire();
  // A rank that has failed says no goodbye, which would have taken it out of the survivors' quorum.
  if (failure_ && !recovery_.has_voted()) ports_.notify_all(Lane::control, Departed{{ports_.rank()}});
  channels_.detach(communicator_, failure_ ? CloseChannel{Fault::of(*failure_), linger_after_failure}
                                           : CloseChannel{Goodbye{checker_.last()}, health_.peer_timeout()});
}

void Rank::report() {
  ports_.trace_to(nullptr);
  if (observer_ != nullptr) observer_->on_close(*this);
  for (Call* call : std::exchange(leaving_, {})) {
    call->error = failure_;
    call->finish();
  }
}

}  // namespace troupe
